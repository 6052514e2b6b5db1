apiVersion: 1
providers:
  - { name: ardswatch, type: file, options: { path: /etc/grafana/dashboards } }
