-- Has wrk post 1 KiB, and send one request in 100 in chunks.
local body = '{"note":"' .. string.rep("x", 1013) .. '"}'
local whole, chunked
local sent = 0

function init()
  whole = wrk.format("POST", nil, nil, body)
  local head = whole:sub(1, -#body - 1):gsub("Content%-Length: %d+", "Transfer-Encoding: chunked")
  chunked = head .. string.format("%x\r\n%s\r\n0\r\n\r\n", #body, body)
end

function request()
  sent = sent + 1
  if sent % 100 == 0 then
    return chunked
  end
  return whole
end
