# The Compose stack's Alertmanager. It tells nobody until the receiver "plant" is given somewhere to send.
# docs/notifications.md gives the steps.
route:
  receiver: plant
  # One message for each kind of alert, however many monitors have it.
  group_by: [alertname, instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="info"']
      receiver: nobody

inhibit_rules:
  # These follow from the broker's absence.
  - source_matchers: ['alertname="OffnominalBrokerDown"']
    target_matchers: ['alertname=~"Offnominal(NoData|NothingScored|CannotJudge|Unhealthy)"']
    equal: [instance]

receivers:
  - name: nobody
  - name: plant
    # email_configs:
    #   - to: shift@plant.example
    #     from: offnominal@plant.example
    #     smarthost: mail.plant.example:25
    #     require_tls: true
    #     send_resolved: true
