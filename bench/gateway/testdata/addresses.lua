-- Has wrk call from more addresses than the top-client summary can hold.
local requests, sent = {}, 0

function init()
  for i = 0, 4999 do
    requests[i] = wrk.format(nil, nil, {["X-Forwarded-For"] = "10.0." .. math.floor(i / 250) .. "." .. i % 250})
  end
end

function request()
  sent = sent + 1
  return requests[sent % 5000]
end
