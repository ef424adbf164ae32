apiVersion: 1
providers:
  - name: atomgate
    type: file
    options:
      path: /etc/grafana/dashboards
