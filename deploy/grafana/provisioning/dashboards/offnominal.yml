apiVersion: 1
providers:
  - name: offnominal
    folder: offnominal
    type: file
    options:
      path: /etc/grafana/dashboards
