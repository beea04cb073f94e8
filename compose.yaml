# A small installation on one machine; docs/deployment.md explains it. To start:
#
#   printf 'POSTGRES_PASSWORD=%s\nNATS_PASSWORD=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) > .env
#   docker compose up --build --wait
#   docker compose exec node-1 tickwheel keys create --tenant main
name: tickwheel

x-tickwheel: &tickwheel
  build: .
  init: true
  restart: unless-stopped
  # Longer than TICKWHEEL_DRAIN_TIMEOUT (25s), so that a drain is not cut short.
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  TICKWHEEL_NATS_URL: nats://tickwheel:${NATS_PASSWORD:?put it in .env, as the top of compose.yaml shows}@nats:4222
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-node: &node
  <<: *tickwheel
  command: [tickwheel, serve, --host, 0.0.0.0]
  environment:
    <<: *environment
    TICKWHEEL_DATABASE_URL: postgresql://tickwheel:${POSTGRES_PASSWORD:?put it in .env, as the top of compose.yaml shows}@postgres:5432/tickwheel
    TICKWHEEL_ALLOW_TARGETS: ${TICKWHEEL_ALLOW_TARGETS:-}
    TICKWHEEL_TRACE_URL: http://127.0.0.1:16686/trace/{trace_id}
  depends_on:
    postgres: { condition: service_healthy }
    nats: { condition: service_healthy }
  healthcheck: &ready
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:8080/readyz")
    interval: 5s
    timeout: 5s
    start_period: 30s

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8080:8080"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:8081:8080"]

  # A worker needs NATS alone, so it is not given the database's password.
  worker:
    <<: *tickwheel
    command: [tickwheel, worker, "examples.tasks:worker", --health-port, "8080"]
    healthcheck: *ready
    environment: *environment
    volumes: ["./examples:/app/examples:ro"]
    depends_on:
      node-1: { condition: service_healthy }

  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    command:
      - postgres
      - --shared_buffers=256MB
      - --max_wal_size=2GB
      - --autovacuum_naptime=5s
      - --autovacuum_vacuum_cost_limit=2000
      - --jit=off
    environment:
      POSTGRES_USER: tickwheel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_DB: tickwheel
    shm_size: 256mb
    stop_grace_period: 60s
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=tickwheel]
      interval: 2s
      timeout: 5s
      start_period: 60s

  nats:
    image: nats:2.12.8-alpine
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/tickwheel.conf]
    environment:
      # NATS parses a variable as configuration; unquoted, a leading digit would start a number.
      QUOTED_NATS_PASSWORD: '"${NATS_PASSWORD}"'
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/tickwheel.conf:ro", "nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, "-", "http://127.0.0.1:8222/healthz"]
      interval: 2s
      timeout: 5s
      start_period: 30s

  # The trace viewer. It keeps traces in memory, so a restart empties it.
  jaeger:
    image: jaegertracing/jaeger:2.15.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:16686/"]
      interval: 5s
      timeout: 5s
      start_period: 30s

volumes:
  postgres:
  nats:
