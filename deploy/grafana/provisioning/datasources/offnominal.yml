apiVersion: 1
datasources:
  # The dashboards and alerts name this uid.
  - uid: offnominal-prometheus
    name: offnominal
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 15s
