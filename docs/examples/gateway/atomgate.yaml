upstream:
  url: embedded

quotas:
  rpm: {limit: 60, window: 1m, algorithm: sliding, counts: calls, plans: {pro: 600}, adjustable: true}
  tpm: {limit: 40000, window: 1m, algorithm: bucket, plans: {pro: 40000000}}
  user-rpm: {limit: 10, window: 1m, counts: calls, per: member}
  monthly: {limit: 1000000, window: month, mode: shadow}
  llm: {all: [rpm, tpm, user-rpm, monthly], on_unavailable: allow}
