# One host, every port on loopback. docs/deploy.md says how to start it, and what has not been run.
name: ardswatch

x-kept: &kept
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-settings: &settings
  ARDSWATCH_CONFIG: /etc/ardswatch/ardswatch.toml
  ARDSWATCH_DATA_DIR: /var/lib/ardswatch
  ARDSWATCH_KAFKA: kafka:19092
  ARDSWATCH_HTTP_HOST: 0.0.0.0
  ARDSWATCH_HTTP_TOKEN: ${BOARD_TOKENS:?set BOARD_TOKENS in compose/.env to name:token}

x-ardswatch: &ardswatch
  <<: *kept
  image: ardswatch:0.1.0
  pull_policy: build # the name belongs to no registry
  build: { context: .., dockerfile: compose/Dockerfile }
  init: true
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  configs: [{ source: ardswatch, target: /etc/ardswatch/ardswatch.toml }]
  stop_grace_period: 45s
  depends_on:
    kafka: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz', timeout=4)"]
    interval: 10s
    timeout: 5s
    start_period: 90s

x-triton: &triton
  <<: *kept
  image: nvcr.io/nvidia/tritonserver:24.10-py3
  command: [tritonserver, --model-repository=/models]
  user: "1000:1000"
  shm_size: 256m
  volumes: # one by one: Triton would take any other folder of the package for a model
    - ../triton_repo/lungs:/models/lungs:ro
    - ../triton_repo/film:/models/film:ro
  networks:
    default: { aliases: [triton] }
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:8000/v2/health/ready"]
    interval: 10s
    timeout: 5s
    start_period: 90s

services:
  kafka:
    <<: *kept
    image: apache/kafka:4.3.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    stop_grace_period: 45s
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1 # with no replica, only the disk makes a write safe
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  gateway:
    <<: *ardswatch
    command: [serve, --role, gateway]
    ports: ["127.0.0.1:2575:2575", "127.0.0.1:11112:11112", "127.0.0.1:8081:8080"]
    volumes: [films:/var/lib/ardswatch]
    environment:
      <<: *settings
      ARDSWATCH_MLLP_HOST: 0.0.0.0
      ARDSWATCH_DICOM_HOST: 0.0.0.0
      # What this host sends to a published port arrives from the network's gateway address.
      ARDSWATCH_MLLP_ALLOW: ${SENDERS:-172.29.85.1}
      ARDSWATCH_DICOM_ALLOW: ${SENDERS:-172.29.85.1}
      ARDSWATCH_FHIR_TOKEN: ${FHIR_TOKEN:?set FHIR_TOKEN in compose/.env}

  worker:
    <<: *ardswatch
    command: [serve, --role, worker]
    volumes: [/var/lib/ardswatch] # one of its own for each replica; all that matters is in Kafka
    environment:
      <<: *settings
      ARDSWATCH_TRITON: triton:8001
      ARDSWATCH_WEBHOOK_SECRET: ${WEBHOOK_SECRET:-}

  web:
    <<: *ardswatch
    command: [serve, --role, web]
    ports: ["127.0.0.1:8080:8080"]
    volumes: [board:/var/lib/ardswatch]
    environment: *settings

  triton-cpu:
    <<: *triton
    profiles: [cpu]

  triton-gpu:
    <<: *triton
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  prometheus:
    <<: *kept
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.time=30d]
    ports: ["127.0.0.1:9090:9090"]
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 15s
      timeout: 5s

  grafana:
    <<: *kept
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD in compose/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ardswatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 15s
      timeout: 5s

configs:
  ardswatch: { file: ./ardswatch.toml }

networks:
  default:
    ipam:
      config: [{ subnet: 172.29.85.0/24, gateway: 172.29.85.1 }]

volumes: { kafka: {}, films: {}, board: {}, prometheus: {}, grafana: {} }
