# Every setting of atomgate. All are optional except the upstream. Values are the
# defaults, except in the sections marked "example", which default to empty.
# File names are relative to this file. Check it with: atomgate check --config FILE

listen: 127.0.0.1:6380          # HOST:PORT or unix:PATH
admin: 127.0.0.1:9380           # /metrics, /healthz, /readyz and the status page; or off
# status_page: true             # by default, only when admin is on loopback
drop_in: false                  # for applications that do not know of the sidecar
# announce: 127.0.0.1:6380      # the address that cluster clients are told; by default the one they used
# shard_ports: 7001-7016        # with drop_in before a cluster: a port for each master
reuse_port: false               # true lets a new sidecar start on these ports before this one stops
# tls:
#   cert: server.crt
#   key: server.key
#   client_ca: clients.crt      # clients must then show a certificate

upstream:
  url: redis://127.0.0.1:6379   # no default; rediss:// for TLS, any node of a cluster, or embedded
  timeout: 2s                   # for a reply, and for retrying what surely did not run
  # seeds: [127.0.0.1:7001]     # further nodes of a cluster, in case the one in url is down at the start
  # password_file: redis.password
  # ca: redis-ca.crt
  # server_name: redis.internal # the name in Redis's certificate, if it is not the host in url
  insecure_skip_verify: false   # true accepts any certificate, and then takes no ca
  # cert: sidecar.crt           # for a Redis that asks for a client certificate
  # key: sidecar.key
  # sentinel:                   # url is then optional, and its host is not used
  #   master: main
  #   addrs: [127.0.0.1:26379]
  #   username: atomgate
  #   password_file: sentinel.password

quotas:                         # example
  spins: {limit: 5, window: day, timezone: Asia/Kolkata, adjustable: true}
  api-minute: {limit: 100, window: 1m, algorithm: sliding, counts: calls, plans: {pro: 1000}}
  api-user: {limit: 20, window: 1m, algorithm: bucket, per: member, mode: shadow}
  api-month: {limit: 100000, window: month, anchor: caller}
  login: {limit: 5, window: 10m, per: user, block: 15m, cache_denials: 1s}
  credits: {algorithm: balance}
  api: {all: [api-minute, api-user, api-month], on_unavailable: allow}

boards:                         # example; the first match wins
  - {match: "speedrun:*", order: asc, ties: shared, max_size: 10000}
  - {match: "weekly:*", period: week, timezone: Europe/Berlin, keep: 4}
  - {match: "season:*", period: month, grace: 10m, ties: first, data: true}

semaphores:                     # example; the first match wins
  - {match: "jobs:*", max: 10}

locks:                          # also for semaphores and once-records
  max_ttl: 24h                  # also the longest WAIT and RENEW
  replicas: 0                   # for a command without REPLICAS

receipts:
  ttl: 10m                      # how long an ID is remembered, and a take can be settled or refunded

keys:
  layout:
    spins: "{<id>}:spins"
    quota: "{<id>}:quota:<name>"
    counter: "{<id>}:counter"
    board: "{<id>}:board"
    lock: "{<id>}:lock"
  allow: []                     # globs for the keys of ordinary commands; empty allows any

policy:                         # off, warn or deny
  cross_slot: deny
  key_layout: deny
  managed_key: deny
  dangerous: deny
  raw_script: off
  inline_limit: off
  lock_without_ttl: warn
  read_modify_write: warn       # cannot be deny, nor can the next three
  one_server: warn
  big_value: warn
  slow_command: warn
  audit: false                  # true makes every deny only warn
  # exempt:                     # example; atomgate report --baseline prints such a list
  #   - {rule: cross_slot, keys: ["celery*", "unacked*"], reason: Celery's transactions}

# fleet:                        # example; sidecars of one name share their reports through Redis
#   name: shop

budget:
  limit: 10ms                   # time inside Redis, a call
  log_len: 128                  # entries in SLOWLOG, at most 10000
  action: log                   # or quarantine
  strikes: 3                    # overruns in a row, by one user and script, before a quarantine
  cooldown: 30s                 # how long a quarantine lasts

commands:                       # example
  WALLET.SPEND:
    summary: Take coins if the balance covers them
    script: wallet_spend.lua
    args:
      - {name: player, type: id}
      - {name: amount, type: int, min: 1, max: 1000000000}
    keys: ["{<player>}:wallet"]
    budget: 2ms
  GAME.SPIN:
    summary: Take a spin and pay its prize, in one step
    script: game_spin.lua
    args:
      - {name: player, type: id}
      - {name: prize, type: int, min: 0, max: 1000000}
    keys: ["{<player>}:wallet"]
    takes: {quota: spins, subject: player}   # cost, plan, member, by, tz and anchor may name args too
    # holds: {lock: ARG, token: ARG}          # runs only while that token holds that lock

# users:                        # example; with any user, every client must authenticate
#   - name: game
#     password_sha256: ["<printf %s PASSWORD | sha256sum>"]   # several, for rotation
#     commands: [TRYSPIN, "BOARD.*", "@read"]
#     keys: ["{*}:spins", "{*}:board"]
#     policy: {raw_script: deny}
#     max_clients: 100
#     max_rate: 5000            # commands a second

limits:
  max_clients: 10000
  max_request: 64MiB            # one command, or one transaction
  max_client_output: 256MiB     # replies that a client has not read
  # memory: 400MiB              # the whole process; by default GOMEMLIMIT, or 80% of the container's limit
  drain_delay: 0s               # how long all is still served after SIGTERM, before the drain
  drain: 5s                     # how long a shutdown waits for accepted commands
