# A monthly quota that renews on each customer's billing day.
upstream: http://127.0.0.1:3000

clients:
  unknown: reject
  list:
    - {id: acme, api_key: sample-acme-key, plan: starter, billing_day: 17}
    - {id: globex, api_key: sample-globex-key, plan: pro, billing_day: 31} # in April, the 30th

rules:
  - name: rate
    key: client
    limits: [2000/m]

  - name: quota
    key: client
    plans:
      starter: [{rate: 1000/month, renews: billing-day}]
      pro: [{rate: 100000/month, renews: billing-day}]
    refusal: {status: 402, code: QUOTA_SPENT, message: "Your quota renews in {retry_after} seconds."}
