# Two gateways, on ports 8080 and 8081, that share their limits through Redis
# and their records through PostgreSQL.
name: sluice

x-gateway: &gateway
  build: ../..
  restart: unless-stopped
  read_only: true
  environment:
    SLUICE_DATABASE_URL: postgres://sluice:${POSTGRES_PASSWORD:-example}@postgres:5432/sluice
  stop_grace_period: 40s
  depends_on: [redis, postgres, api]

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080"]
    # The policy's directory, because a file mounted alone does not follow an editor's rename.
    volumes: ["./config:/etc/sluice:ro", "gateway-1:/var/lib/sluice"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["./config:/etc/sluice:ro", "gateway-2:/var/lib/sluice"]
  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["usage:/data"]
  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-example}
    restart: unless-stopped
    volumes: ["records:/var/lib/postgresql/data"]
  api: # stands in for yours
    image: nginx:stable-alpine

volumes:
  usage:
  records:
  gateway-1:
  gateway-2:
