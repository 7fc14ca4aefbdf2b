# Traefik asks Sluice about each request, and relays its refusals.
#
#   sluice serve --config examples/layers/policy.yaml
#   traefik --entrypoints.web.address=127.0.0.1:8000 --providers.file.filename=examples/traefik/dynamic.yaml
http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [sluice]
      service: api
  middlewares:
    sluice:
      forwardAuth:
        address: http://127.0.0.1:8081/v1/forward-auth
        # If true, a client could state its own path and address.
        trustForwardHeader: false
  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
