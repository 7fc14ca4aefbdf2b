listen: 0.0.0.0:8080
upstream: http://api:80
trusted_proxies: [10.0.0.0/8] # narrow this to your ingress
shutdown_delay: 5s
admin: {listen: "0.0.0.0:9090", token: "${SLUICE_ADMIN_TOKEN}"}
store:
  url: ${SLUICE_REDIS_URL}
  instances: 3
rules:
  - name: api
    limits: [10/s, 300/m]
