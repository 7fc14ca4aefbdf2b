# Two gateways, on ports 8080 and 8081, that share their limits through Redis.
name: sluice

x-gateway: &gateway
  build: ../..
  restart: unless-stopped
  read_only: true
  # The directory, because a file mounted alone does not follow an editor's rename.
  volumes: ["./config:/etc/sluice:ro"]
  stop_grace_period: 35s
  depends_on: [redis, api]

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]
  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["usage:/data"]
  api: # stands in for yours
    image: nginx:stable-alpine

volumes:
  usage:
