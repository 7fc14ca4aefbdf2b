# A monthly quota that renews on each customer's billing day, and webhooks before it is spent.
#
#   export HOOK_SECRET="whsec_$(openssl rand -base64 32)"
#   sluice serve --config examples/billing/policy.yaml --data "$(mktemp -d)"
upstream: http://127.0.0.1:3000
notify: {url: "http://127.0.0.1:3000/hooks/limits", secret: "${HOOK_SECRET}", at: [80%, 100%]}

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
