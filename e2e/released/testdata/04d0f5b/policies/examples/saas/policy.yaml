# A SaaS API with plans. Callers send their key as X-API-Key or as a Bearer token.
upstream: http://127.0.0.1:3000
skip: {paths: [/healthz]}
cors: {origins: ["https://app.example.com"]}
contact: support@example.com

clients:
  file: clients.yaml
  forward: {id: X-Client-Id, plan: X-Client-Plan} # the upstream can trust these

rules:
  # Counted by each instance before a key is looked at, whatever the plan.
  - name: flood
    scope: instance
    key: ip
    private: true
    limits: [1000/s]

  - name: api
    match: {paths: ["/api/*"]}
    key: client
    plans:
      anonymous: [10/m]
      free: [60/m, 10000/d]
      pro: [{rate: 600/m, burst: 100}]
      enterprise: unlimited
    overrides:
      initech: [120/m, 20000/d]

  # On top of the rule above: an export is slow, so each client runs few at once.
  - name: exports
    match: {methods: [POST], paths: [/api/exports]}
    key: client
    limits: [5/h, {concurrent: 2}]
