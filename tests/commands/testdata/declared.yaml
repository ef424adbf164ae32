quotas:
  small: {limit: 2, window: 1h}
  large: {limit: 10, window: 5h}
  closed: {limit: 0, window: 1h}
  monthly: {limit: 3, window: month, timezone: Asia/Kolkata}
  rpm: {limit: 3, window: 1h, algorithm: sliding, counts: calls, plans: {pro: 30}, adjustable: true}
  tpm: {limit: 1000, window: 1000h, algorithm: bucket, plans: {pro: 5000}}
  user-rpm: {limit: 2, window: 1h, counts: calls, per: member, adjustable: true}
  trial: {limit: 500, window: 5h, mode: shadow}
  user-trial: {limit: 1, window: 5h, mode: shadow, per: member}
  llm: {all: [rpm, tpm, user-rpm, trial], on_unavailable: allow}
  coins: {limit: 5, window: 1h, plans: {pro: 8}, adjustable: true}
  local: {limit: 2, window: day, timezone: caller}
  login-ip: {limit: 3, window: 1h, per: ip, adjustable: true}
  login-user: {limit: 2, window: 1h, per: user, block: 5h}
  login: {all: [login-ip, login-user]}
  brief: {limit: 2, window: 5h, block: 1h, adjustable: true}
  tried: {limit: 1, window: 1h, block: 5h, mode: shadow}
  credits: {algorithm: balance}
  seats: {algorithm: balance, per: user, counts: calls}
  paid: {all: [rpm, credits, large, trial]}
  billed: {limit: 3, window: year, anchor: caller}
boards:
  - {match: "golf:*", order: asc, ties: shared}
  - {match: "race:*", order: asc, max_size: 3}
  - {match: "tied:*", ties: shared}
  - {match: "top:*", max_size: 3}
  - {match: "top:*", order: asc}
  - {match: "*:season", period: month, keep: 2}
  - {match: "first:*", ties: first}
  - {match: "lap:*", ties: first, order: asc, max_size: 3, data: true}
  - {match: "named:*", data: true, period: month}
semaphores:
  - {match: "pool:*", max: 2}
commands:
  TEAM.SAVE:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}, {name: token, type: string}]
    keys: ["{<name>}:counter"]
    holds: {lock: name, token: token}
  TEAM.BOTH:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}, {name: token, type: string}]
    keys: ["{<name>}:counter"]
    holds: {lock: name, token: token}
    takes: {quota: small, subject: name}
  WALLET.SPEND:
    script: wallet_spend.lua
    args: [{name: player, type: id}, {name: amount, type: int, min: 1, max: 1000000000}]
    keys: ["{<player>}:wallet"]
  TEAM.ECHO:
    script: echo.lua
    args:
      - {name: note, type: string, max: 4}
      - {name: team, type: id}
      - {name: count, type: int, min: -5, max: 5}
      - {name: share, type: number, min: 0.5}
      - {name: player, type: id, min: 2}
      - {name: pause, type: duration, max: 1h}
    keys: ["{<team>}:a", "{<team>}:b:<player>"]
  TEAM.SHAPE:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}]
    keys: ["{<name>}:counter"]
  GAME.SPIN:
    script: game_spin.lua
    args: [{name: player, type: id}, {name: prize, type: int}]
    keys: ["{<player>}:wallet"]
    takes: {quota: spins, subject: player}
  TEAM.ASK:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}, {name: tokens, type: int}, {name: plan, type: string}, {name: user, type: id}]
    keys: ["{<name>}:counter"]
    takes: {quota: llm, subject: name, cost: tokens, plan: plan, member: user}
  TEAM.LOGIN:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}, {name: address, type: string}, {name: user, type: id}]
    keys: ["{<name>}:counter"]
    takes: {quota: login, subject: name, by: {ip: address, User: user}}
  TEAM.BUY:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}, {name: price, type: int}]
    keys: ["{<name>}:counter"]
    takes: {quota: credits, subject: name, cost: price}
  TEAM.BILL:
    script: shape.lua
    args: [{name: name, type: id}, {name: shape, type: string}, {name: since, type: string}]
    keys: ["{<name>}:counter"]
    takes: {quota: billed, subject: name, anchor: since}
