# The config of the sidecar before the cluster in docker-compose.yml.

listen: 0.0.0.0:6380
admin: 0.0.0.0:9380
status_page: true

# Cluster clients on the host are told of the published ports.
drop_in: true
shard_ports: 7001-7003
announce: 127.0.0.1:6381

upstream:
  url: redis://shard-1:6379
  seeds: [shard-2:6379, shard-3:6379]

quotas:
  spins: {limit: 5, window: 24h}
