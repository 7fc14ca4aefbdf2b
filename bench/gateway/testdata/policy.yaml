# An edge rule, API keys, plans with stacked limits, and rules that do not match.
listen: "{listen}"
upstream: "http://{upstream}"
skip: {paths: [/healthz]}
clients:
  list:
    - {id: acme, api_key: benchmark-key-of-acme, plan: pro, tenant: acme-corp}
rules:
  - {name: flood, scope: instance, limits: [1000000/s]}
  - {name: login, match: {methods: [POST], paths: [/login]}, limits: [5/m]}
  - {name: search, match: {paths: ["/search/*"]}, key: client, limits: [30/m]}
  - name: api
    match: {paths: ["/api/*"]}
    key: client
    plans:
      anonymous: [10/m]
      pro: ["{rate}/s", 100000000/m, 10000000000/d]
  - {name: tenant, match: {paths: ["/api/*"]}, key: tenant, limits: [1000000000/h]}
