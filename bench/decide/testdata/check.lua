-- Has wrk ask /v1/check about 10,000 keys in turn.
local requests, sent = {}, 0

function init()
  wrk.headers["Content-Type"] = "application/json"
  for i = 0, 9999 do
    requests[i] = wrk.format("POST", nil, nil, '{"rule":"api","key":"' .. string.format("10.0.%d.%d", math.floor(i / 250), i % 250) .. '"}')
  end
end

function request()
  sent = sent + 1
  return requests[sent % 10000]
end
