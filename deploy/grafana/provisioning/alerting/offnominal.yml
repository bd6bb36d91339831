# Made from prometheus/alerts.yml by: python -m deploy.generate
apiVersion: 1
groups:
- orgId: 1
  name: offnominal-machines
  folder: offnominal
  interval: 30s
  rules:
  - uid: OffnominalAlarm
    title: OffnominalAlarm
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance, monitor, channel, page) ( topk
          by (instance, monitor) ( 1, last_over_time(offnominal_leading_channel_timestamp_seconds{event="alarm"}[6h])
          ) or on (instance, monitor) last_over_time(offnominal_alarm[6h]) ) and on
          (instance, monitor) ( offnominal_alarm == 1 or ( last_over_time(offnominal_alarm[6h])
          == 1 unless on (instance) min by (instance) (offnominal_part_up) == 1 )
          or ( ( offnominal_episodes_total{verdict="anomaly"} > min_over_time(offnominal_episodes_total{verdict="anomaly"}[5m])
          or abs(offnominal_queue_newest_age_seconds{verdict="anomaly"}) < 300 ) unless
          on (instance, monitor) max_over_time(offnominal_shelved[5m]) == 1 ) ))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }} is not behaving normally {{- if $labels.channel
        }}, most of all in {{ $labels.channel }}{{ end }}. Its episode is in the review
        queue{{ if $labels.page }}: {{ $labels.page }}{{ else }}.{{ end }}'
  - uid: OffnominalChanged
    title: OffnominalChanged
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance, monitor, channel, page) ( topk
          by (instance, monitor) ( 1, last_over_time(offnominal_leading_channel_timestamp_seconds{event="change"}[6h])
          ) or on (instance, monitor) last_over_time(offnominal_changed[6h]) ) and
          on (instance, monitor) ( offnominal_changed == 1 or ( last_over_time(offnominal_changed[6h])
          == 1 unless on (instance) min by (instance) (offnominal_part_up) == 1 )
          ) unless on (instance, monitor) last_over_time(offnominal_shelved[6h]) ==
          1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }} has a lasting change from its reference {{-
        if $labels.channel }}, most of all in {{ $labels.channel }}{{ end }}. Answer
        it in the review queue{{ if $labels.page }}: {{ $labels.page }}{{ else }}.{{
        end }}'
  - uid: OffnominalInstrumentFault
    title: OffnominalInstrumentFault
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_channel_fault == 1 unless on (instance,
          monitor) offnominal_shelved == 1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 1m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.channel }} of {{ $labels.monitor }} is missing, stuck or
        out of range.'
  - uid: OffnominalReviewOverdue
    title: OffnominalReviewOverdue
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (max by (instance, monitor) (offnominal_queue_oldest_age_seconds)
          > 7 * 86400)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: info
    annotations:
      summary: An episode of {{ $labels.monitor }} has waited over a week for a label.
- orgId: 1
  name: offnominal-input
  folder: offnominal
  interval: 30s
  rules:
  - uid: OffnominalNoData
    title: OffnominalNoData
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance, monitor) (offnominal_monitor_state{state="stale"})
          unless on (instance, monitor) offnominal_shelved == 1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 1m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }} has stopped sending, so its condition is not
        known.'
  - uid: OffnominalCannotJudge
    title: OffnominalCannotJudge
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance, monitor) ( offnominal_monitor_state{
          state=~"waiting|bad_input|unknown_mode|unknown_conditions|model_refused|detector_failed"
          } ) unless on (instance, monitor) offnominal_shelved == 1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 10m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }} gives no verdicts. `offnominal status` says
        why.'
  - uid: OffnominalNothingScored
    title: OffnominalNothingScored
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (count by (instance, monitor) (max_over_time(offnominal_monitor_state[10m]))
          > 1 unless on (instance, monitor) max_over_time( offnominal_monitor_state{state=~"normal|degraded|review|changed|anomaly|machine_off|assets"}[10m]
          ) unless on (instance, monitor) offnominal_shelved == 1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 30m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.monitor }} has scored nothing for half an hour. `offnominal
        status` says why.'
  - uid: OffnominalNotWatching
    title: OffnominalNotWatching
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance, monitor) ( max_over_time(offnominal_monitor_state{state=~"no_model|warming_up|settling"}[1h])
          ) unless on (instance, monitor) max_over_time( offnominal_monitor_state{state=~"normal|degraded|review|changed|anomaly|assets"}[1h]
          ))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 1d
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.monitor }} has had no model, or has been warming up, for
        a day.'
  - uid: OffnominalMessagesRefused
    title: OffnominalMessagesRefused
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_messages_refused_total{reason!~"ignored|retained"}
          > min_over_time(offnominal_messages_refused_total{reason!~"ignored|retained"}[15m]))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.monitor }} could not use a message ({{ $labels.reason }}).'
  - uid: OffnominalClockSkew
    title: OffnominalClockSkew
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (abs(offnominal_clock_skew_seconds) > 600)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 30m
    noDataState: OK
    execErrState: Error
    labels:
      severity: info
    annotations:
      summary: The times that {{ $labels.monitor }} sends are over ten minutes out.
        Check its timezone.
- orgId: 1
  name: offnominal-models
  folder: offnominal
  interval: 30s
  rules:
  - uid: OffnominalDrift
    title: OffnominalDrift
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_drift == 1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.monitor }} has moved away from its model. Check the machine,
        then retrain.'
  - uid: OffnominalRetrainFailed
    title: OffnominalRetrainFailed
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_last_retrain_outcome{outcome="failed"}
          == 1)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: Retraining {{ $labels.monitor }} failed. Its old model is still in
        use.
  - uid: OffnominalRetrainOverdue
    title: OffnominalRetrainOverdue
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (time() - max by (instance) (offnominal_last_retrain_timestamp_seconds)
          > 15 * 86400)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: info
    annotations:
      summary: Retraining has not run on {{ $labels.instance }} for 15 days.
- orgId: 1
  name: offnominal-agent
  folder: offnominal
  interval: 30s
  rules:
  - uid: OffnominalAgentDown
    title: OffnominalAgentDown
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (up{job="offnominal"} == 0)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 1m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: The agent at {{ $labels.instance }} does not answer, so nothing is
        watched.
  - uid: OffnominalNotScraped
    title: OffnominalNotScraped
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (absent(up{job="offnominal"}))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: Prometheus has no target in the job "offnominal".
  - uid: OffnominalBrokerDown
    title: OffnominalBrokerDown
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_broker_connected == 0)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 2m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: The agent at {{ $labels.instance }} is not connected to its broker.
  - uid: OffnominalMessagesLost
    title: OffnominalMessagesLost
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance) ( increase(offnominal_broker_sessions_lost_total[15m])
          > 0 or (offnominal_broker_sessions_lost_total > 0 and offnominal_uptime_seconds
          < 900) or increase(offnominal_broker_dropped_messages_total[15m]) > 0 ))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: The broker of {{ $labels.instance }} has lost a session, or dropped
        messages for some client.
  - uid: OffnominalUnhealthy
    title: OffnominalUnhealthy
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (group by (instance) ( offnominal_healthy == 0 or offnominal_database_readable
          == 0 or increase(offnominal_part_restarts_total[15m]) > 2 ))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 3m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: The agent at {{ $labels.instance }} has a fault of its own. See `offnominal
        status` and its log.
  - uid: OffnominalFallingBehind
    title: OffnominalFallingBehind
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_lag_seconds > 60)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: At {{ $labels.instance }}, {{ $labels.part }} are scored over a minute
        late.
  - uid: OffnominalDiskLow
    title: OffnominalDiskLow
    condition: B
    data:
    - refId: A
      datasourceUid: offnominal-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: group without () (offnominal_disk_free_bytes < 2e9 or offnominal_disk_free_bytes
          / offnominal_disk_size_bytes < 0.05)
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 10m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: The disk of {{ $labels.instance }} is nearly full. Intake pauses when
        it is.
