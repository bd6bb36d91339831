# Grafana's copy of these is made by: python -m deploy.generate
# A summary may use $labels but not $value, which Grafana gives another meaning.
groups:
  - name: offnominal-machines
    rules:
      # The first half gives the labels, with the leading channel where one is known. The second says when it
      # fires. In turn: an open alarm; one that was open when the agent was last heard; and one that came and
      # went between scrapes, seen by its counter or, where the counter is new, by the queue.
      - alert: OffnominalAlarm
        expr: |
          group by (instance, monitor, channel, page) (
            topk by (instance, monitor) (
              1, last_over_time(offnominal_leading_channel_timestamp_seconds{event="alarm"}[6h])
            )
            or on (instance, monitor) last_over_time(offnominal_alarm[6h])
          )
          and on (instance, monitor) (
            offnominal_alarm == 1
            or (
              last_over_time(offnominal_alarm[6h]) == 1
              unless on (instance) min by (instance) (offnominal_part_up) == 1
            )
            or (
              (
                offnominal_episodes_total{verdict="anomaly"}
                  > min_over_time(offnominal_episodes_total{verdict="anomaly"}[5m])
                or abs(offnominal_queue_newest_age_seconds{verdict="anomaly"}) < 300
              )
              unless on (instance, monitor) max_over_time(offnominal_shelved[5m]) == 1
            )
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.monitor }} is not behaving normally
            {{- if $labels.channel }}, most of all in {{ $labels.channel }}{{ end }}.
            Its episode is in the review queue{{ if $labels.page }}: {{ $labels.page }}{{ else }}.{{ end }}

      # Like an alarm, a change stands while the agent is not heard.
      - alert: OffnominalChanged
        expr: |
          group by (instance, monitor, channel, page) (
            topk by (instance, monitor) (
              1, last_over_time(offnominal_leading_channel_timestamp_seconds{event="change"}[6h])
            )
            or on (instance, monitor) last_over_time(offnominal_changed[6h])
          )
          and on (instance, monitor) (
            offnominal_changed == 1
            or (
              last_over_time(offnominal_changed[6h]) == 1
              unless on (instance) min by (instance) (offnominal_part_up) == 1
            )
          )
          unless on (instance, monitor) last_over_time(offnominal_shelved[6h]) == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.monitor }} has a lasting change from its reference
            {{- if $labels.channel }}, most of all in {{ $labels.channel }}{{ end }}.
            Answer it in the review queue{{ if $labels.page }}: {{ $labels.page }}{{ else }}.{{ end }}

      - alert: OffnominalInstrumentFault
        expr: offnominal_channel_fault == 1 unless on (instance, monitor) offnominal_shelved == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} of {{ $labels.monitor }} is missing, stuck or out of range."

      - alert: OffnominalReviewOverdue
        expr: max by (instance, monitor) (offnominal_queue_oldest_age_seconds) > 7 * 86400
        labels: {severity: info}
        annotations:
          summary: "An episode of {{ $labels.monitor }} has waited over a week for a label."

  - name: offnominal-input
    rules:
      - alert: OffnominalNoData
        expr: |
          group by (instance, monitor) (offnominal_monitor_state{state="stale"})
          unless on (instance, monitor) offnominal_shelved == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.monitor }} has stopped sending, so its condition is not known."

      - alert: OffnominalCannotJudge
        expr: |
          group by (instance, monitor) (
            offnominal_monitor_state{
              state=~"waiting|bad_input|unknown_mode|unknown_conditions|model_refused|detector_failed"
            }
          )
          unless on (instance, monitor) offnominal_shelved == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} gives no verdicts. `offnominal status` says why."

      # A state that keeps changing would start each of the waits above afresh.
      - alert: OffnominalNothingScored
        expr: |
          count by (instance, monitor) (max_over_time(offnominal_monitor_state[10m])) > 1
          unless on (instance, monitor) max_over_time(
            offnominal_monitor_state{state=~"normal|degraded|review|changed|anomaly|machine_off|assets"}[10m]
          )
          unless on (instance, monitor) offnominal_shelved == 1
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.monitor }} has scored nothing for half an hour. `offnominal status` says why."

      - alert: OffnominalNotWatching
        expr: |
          group by (instance, monitor) (
            max_over_time(offnominal_monitor_state{state=~"no_model|warming_up|settling"}[1h])
          )
          unless on (instance, monitor) max_over_time(
            offnominal_monitor_state{state=~"normal|degraded|review|changed|anomaly|assets"}[1h]
          )
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} has had no model, or has been warming up, for a day."

      # A retained copy, and a message that the config leaves out, are no fault.
      - alert: OffnominalMessagesRefused
        expr: |
          offnominal_messages_refused_total{reason!~"ignored|retained"}
            > min_over_time(offnominal_messages_refused_total{reason!~"ignored|retained"}[15m])
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.monitor }} could not use a message ({{ $labels.reason }})."

      - alert: OffnominalClockSkew
        expr: abs(offnominal_clock_skew_seconds) > 600
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The times that {{ $labels.monitor }} sends are over ten minutes out. Check its timezone."

  - name: offnominal-models
    rules:
      - alert: OffnominalDrift
        expr: offnominal_drift == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.monitor }} has moved away from its model. Check the machine, then retrain."

      - alert: OffnominalRetrainFailed
        expr: offnominal_last_retrain_outcome{outcome="failed"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Retraining {{ $labels.monitor }} failed. Its old model is still in use."

      - alert: OffnominalRetrainOverdue
        expr: time() - max by (instance) (offnominal_last_retrain_timestamp_seconds) > 15 * 86400
        labels: {severity: info}
        annotations:
          summary: "Retraining has not run on {{ $labels.instance }} for 15 days."

  - name: offnominal-agent
    rules:
      - alert: OffnominalAgentDown
        expr: up{job="offnominal"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer, so nothing is watched."

      - alert: OffnominalNotScraped
        expr: absent(up{job="offnominal"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job "offnominal".

      - alert: OffnominalBrokerDown
        expr: offnominal_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The agent at {{ $labels.instance }} is not connected to its broker."

      # A session is most often found lost at the start, before any scrape has seen the counter at 0.
      - alert: OffnominalMessagesLost
        expr: |
          group by (instance) (
            increase(offnominal_broker_sessions_lost_total[15m]) > 0
            or (offnominal_broker_sessions_lost_total > 0 and offnominal_uptime_seconds < 900)
            or increase(offnominal_broker_dropped_messages_total[15m]) > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "The broker of {{ $labels.instance }} has lost a session, or dropped messages for some client."

      - alert: OffnominalUnhealthy
        expr: |
          group by (instance) (
            offnominal_healthy == 0
            or offnominal_database_readable == 0
            or increase(offnominal_part_restarts_total[15m]) > 2
          )
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The agent at {{ $labels.instance }} has a fault of its own. See `offnominal status` and its log."

      - alert: OffnominalFallingBehind
        expr: offnominal_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "At {{ $labels.instance }}, {{ $labels.part }} are scored over a minute late."

      - alert: OffnominalDiskLow
        expr: offnominal_disk_free_bytes < 2e9 or offnominal_disk_free_bytes / offnominal_disk_size_bytes < 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full. Intake pauses when it is."
