listen: ${LISTEN}
upstream: ${UPSTREAM}

rules:
  - name: api
    match: {paths: ["/api/*"]}
    limits: [5/m]
