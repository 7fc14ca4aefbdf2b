-- Has wrk ask as a proxy does, about 10,000 addresses in turn.
local requests, sent = {}, 0

function init()
  wrk.headers["X-Forwarded-Method"] = "GET"
  wrk.headers["X-Forwarded-Host"] = "api.example.com"
  wrk.headers["X-Forwarded-Uri"] = "/api/orders/42"
  for i = 0, 9999 do
    wrk.headers["X-Forwarded-For"] = string.format("10.0.%d.%d", math.floor(i / 250), i % 250)
    requests[i] = wrk.format()
  end
end

function request()
  sent = sent + 1
  return requests[sent % 10000]
end
