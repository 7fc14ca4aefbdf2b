# A multi-tenant API. A signed token says who the user is and where they belong.
upstream: http://127.0.0.1:3000

clients:
  unknown: reject # 401 without a valid token
  default_plan: team
  jwt:
    secret: "${JWT_SECRET}" # or jwks_url
    issuer: https://id.example.com
    audience: api
    claims: {id: sub, tenant: org, plan: plan}

rules:
  # No user can spend all of their tenant's allowance.
  - name: user
    key: [tenant, user]
    limits: [100/m]

  # No tenant can crowd out the others.
  - name: tenant
    key: tenant
    plans:
      team: [250/m]
      business: [2000/m]

  # A limit on trial: it shows in metrics, and refuses nobody.
  - name: search-trial
    match: {paths: ["/search/*"]}
    key: tenant
    shadow: true
    limits: [20/m]
