# Strop on one host: Kafka, ClickHouse, workers and the server. docs/deployment.md has the first-start steps.
name: strop

x-service: &service
  restart: unless-stopped
  stop_grace_period: 1m
  logging:
    driver: local # Rotates, which the default driver does not.

x-checks: &checks
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 1m

x-strop: &strop
  <<: *service
  build:
    context: .
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka:
      condition: service_healthy
    clickhouse:
      condition: service_healthy

x-strop-environment: &strop-environment
  STROP_KAFKA: kafka:19092
  STROP_CLICKHOUSE: http://clickhouse:8123/strop
  STROP_CLICKHOUSE_PASSWORD: &clickhouse-password ${STROP_CLICKHOUSE_PASSWORD:?set it in .env, as .env.example shows}
  STROP_OPERATOR_PUBLIC_KEY: ${STROP_OPERATOR_PUBLIC_KEY:?put the output of 'strop keys create' in .env}

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.1
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    # Setting any of these drops the image's default configuration, so the list is complete.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # With one copy, a record is safe from a power cut only once it is flushed. Kafka does not flush by default.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      # A topic made by a producer would have the wrong retention and partition count.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.8.36.3
    ports:
      - 127.0.0.1:${CLICKHOUSE_PORT:-8123}:8123
    environment:
      CLICKHOUSE_PASSWORD: *clickhouse-password
    ulimits:
      nofile:
        soft: 262144
        hard: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8123/ping"]

  worker:
    <<: *strop
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9100"] # For other containers; it is not published.
    environment: *strop-environment
    deploy:
      replicas: ${WORKER_REPLICAS:-2}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9100/healthz')"]

  server:
    <<: *strop
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:${SERVER_PORT:-8000}:8000
    environment:
      <<: *strop-environment
      STROP_OPERATOR_KEY: ${STROP_OPERATOR_KEY:?put the output of 'strop keys create' in .env}
      # Optional: each is passed on if .env sets it.
      STROP_RETENTION_DAYS:
      STROP_OTLP_TOPICS:
      STROP_WEBHOOK_URL:
      STROP_WEBHOOK_SECRET:
      STROP_NOTIFY:
      STROP_PUBLIC_URL:
    volumes:
      - server:/var/lib/strop # Hashed access tokens, unfinished traces, and how far notifications have been sent.
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]

volumes:
  kafka:
  clickhouse:
  server:
