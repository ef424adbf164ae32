# For one machine: nothing here has a password, so ports are published on loopback only.
#
#   docker compose up                        the sidecar on 6380, its status page on 9380
#   docker compose --profile cluster up      also a second one, before a cluster, on 6381, 7001-7003 and 9381
#   docker compose --profile monitoring up   also Prometheus on 9090 and Grafana on 3000

x-sidecar: &sidecar
  build: .
  read_only: true
  cap_drop: [ALL]
  # The directory and not the file, so that a file replaced by an editor is reloaded.
  volumes: ["./deploy/compose:/etc/atomgate:ro"]
  # Ready, so that a service that depends on a healthy sidecar starts once Redis answers.
  healthcheck:
    test: [CMD, /atomgate, health, --ready]
    interval: 2s
    retries: 30
  networks:
    default:
      aliases: [sidecars] # Prometheus finds whichever are running by this name.

x-redis: &redis
  image: redis:8-alpine
  healthcheck:
    test: [CMD, redis-cli, -e, ping]
    interval: 2s
    retries: 30

x-shard: &shard
  <<: *redis
  profiles: [cluster]
  command: [redis-server, --cluster-enabled, "yes"]
  # A saved cluster map would hold addresses that the next start does not have.
  tmpfs: [/data]

services:
  atomgate:
    <<: *sidecar
    command: [--config, /etc/atomgate/atomgate.yaml, --allow-anonymous]
    ports: ["127.0.0.1:6380:6380", "127.0.0.1:9380:9380"]
    depends_on:
      redis: {condition: service_healthy}

  redis:
    <<: *redis
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis-data:/data"]

  atomgate-cluster:
    <<: *sidecar
    profiles: [cluster]
    command: [--config, /etc/atomgate/cluster.yaml, --allow-anonymous]
    ports: ["127.0.0.1:6381:6380", "127.0.0.1:7001:7001", "127.0.0.1:7002:7002", "127.0.0.1:7003:7003", "127.0.0.1:9381:9380"]
    depends_on:
      cluster-create: {condition: service_completed_successfully}

  shard-1: *shard
  shard-2: *shard
  shard-3: *shard

  cluster-create:
    image: redis:8-alpine
    profiles: [cluster]
    command:
      - sh
      - -c
      - >-
        redis-cli -h shard-1 cluster info | grep -q cluster_slots_assigned:16384 ||
        redis-cli --cluster create shard-1:6379 shard-2:6379 shard-3:6379 --cluster-yes
    depends_on:
      shard-1: {condition: service_healthy}
      shard-2: {condition: service_healthy}
      shard-3: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/atomgate.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  redis-data:
