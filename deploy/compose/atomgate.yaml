# The config of the first sidecar in docker-compose.yml. config/example.yaml has every setting.

# A published port reaches the container's own address, not its loopback.
listen: 0.0.0.0:6380
admin: 0.0.0.0:9380
status_page: true

upstream:
  url: redis://redis:6379

quotas:
  spins: {limit: 5, window: 24h}
