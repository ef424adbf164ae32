global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # AtomgateDown depends on this job's name.
  - job_name: atomgate
    dns_sd_configs:
      - {names: [sidecars], type: A, port: 9380}
