global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

# alerting:
#   alertmanagers: [{ static_configs: [{ targets: ["alertmanager.example.org:9093"] }] }]

scrape_configs:
  - job_name: ardswatch
    dns_sd_configs: # finds every replica of a role
      - { names: [gateway, worker, web], type: A, port: 8080, refresh_interval: 10s }
    relabel_configs:
      - { source_labels: [__meta_dns_name], target_label: role }

  - job_name: triton
    static_configs: [{ targets: ["triton:8002"] }]
