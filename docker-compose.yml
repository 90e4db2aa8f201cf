# The whole stack on one machine: docker compose up --build --scale worker=3
#
#   localhost:7233          Temporal, for clients and the command line
#   http://localhost:8000   the inbox and the HTTP API: any name, and the password batonpass
#   http://localhost:8233   Temporal's UI
#   http://localhost:16686  traces
#
# Nothing else here asks who is calling, so every published port is bound to loopback.

name: batonpass

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

# One-off jobs that run at every start, and change nothing the second time.
x-setup: &setup
  image: temporalio/admin-tools:1.31.0
  restart: on-failure:5
  volumes:
    - ./deploy:/deploy:ro

services:
  postgres:
    image: postgres:16.11
    restart: unless-stopped
    # Temporal's pools leave few of the default 100 for the workers.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: temporal
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, because the Unix socket answers while databases.sql is still running.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  schema:
    <<: *setup
    entrypoint: [sh, /deploy/schema.sh]
    command: []
    environment:
      SQL_PASSWORD: temporal
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: temporal
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamic-config.yaml
    volumes:
      - ./deploy:/deploy:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    <<: *setup
    entrypoint: [sh, /deploy/namespace.sh]
    command: []
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # Sending a signal needs this cookie, which some browsers refuse over plain HTTP if secure.
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
    depends_on:
      namespace: {condition: service_completed_successfully}

  # Traces are kept in memory, until this container stops.
  jaeger:
    image: jaegertracing/jaeger:2.15.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:4318:4318 # OTLP over HTTP, so that the calling service's spans join the trace.
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]

  worker:
    build: .
    restart: unless-stopped
    command: [batonpass, worker, batonpass.demo.app, --ready-port, "8081"]
    init: true
    # Longer than the 30 s that a worker gives its running calls.
    stop_grace_period: 40s
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      BATONPASS_STORE: postgresql://batonpass:batonpass@postgres:5432/batonpass
      BATONPASS_DEMO_LEDGER: /data/ledger.db
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
      OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
      OTEL_METRICS_EXPORTER: none # Jaeger takes only traces.
      # Passed on from your shell or .env file, if set there.
      BATONPASS_MODEL:
      BATONPASS_SIGNING_KEY:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
    volumes:
      - ledger:/data
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8081/ready")
    depends_on:
      namespace: {condition: service_completed_successfully}
      jaeger: {condition: service_started}

  web:
    build: .
    restart: unless-stopped
    command: [batonpass, serve, /deploy/web.py, --host, 0.0.0.0, --port, "8000"]
    init: true
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      BATONPASS_STORE: postgresql://batonpass:batonpass@postgres:5432/batonpass
      BATONPASS_WEB_PASSWORD: ${BATONPASS_WEB_PASSWORD:-batonpass}
      BATONPASS_SIGNING_KEY:
    volumes:
      - ./deploy:/deploy:ro
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/health")
    depends_on:
      namespace: {condition: service_completed_successfully}

volumes:
  ledger:
  postgres:
