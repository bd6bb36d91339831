# The Compose stack's Prometheus. In your own, keep the job's name: the alerts and dashboards use it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: offnominal
    static_configs:
      - targets: ["agent:9750"]
