listen: 0.0.0.0:8080
upstream: http://api:80
store:
  url: redis://redis:6379
  instances: 2
rules:
  - name: api
    limits: [10/m]
