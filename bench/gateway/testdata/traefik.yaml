http:
  routers:
    api: {rule: "PathPrefix(`/`)", service: api, middlewares: [limit]}
  middlewares:
    limit:
      rateLimit:
        average: {rate}
        burst: {rate}
  services:
    api:
      loadBalancer:
        servers: [{url: "http://{upstream}"}]
