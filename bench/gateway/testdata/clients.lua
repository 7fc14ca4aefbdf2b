-- Has wrk call as each of 10,000 clients in turn, each from an address of its own.
local requests, sent = {}, 0

function init()
  for i = 0, 9999 do
    requests[i] = wrk.format(nil, nil, {
      ["X-API-Key"] = "benchmark-key-" .. i,
      ["X-Forwarded-For"] = "10.0." .. math.floor(i / 250) .. "." .. i % 250,
    })
  end
end

function request()
  sent = sent + 1
  return requests[sent % 10000]
end
