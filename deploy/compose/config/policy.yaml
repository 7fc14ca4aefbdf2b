listen: 0.0.0.0:8080
upstream: http://api:80
admin: {listen: "127.0.0.1:9090"}
data_dir: /var/lib/sluice
database: ${SLUICE_DATABASE_URL}
store:
  url: redis://redis:6379
  instances: 2
rules:
  - name: api
    limits: [10/m]
