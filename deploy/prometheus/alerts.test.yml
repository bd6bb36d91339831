# Run with: promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an alarm fires while it is open, and ends with it
    interval: 1m
    input_series:
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: 0 1x20 0x10}
      - {series: 'offnominal_part_up{instance="a", part="sensors"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 0m, alertname: OffnominalAlarm}
      - eval_time: 1m
        alertname: OffnominalAlarm
        exp_alerts: &alarm
          - exp_labels: {instance: a, monitor: pump, severity: critical}
            exp_annotations: {summary: pump is not behaving normally. Its episode is in the review queue.}
      - {eval_time: 22m, alertname: OffnominalAlarm}

  - name: an alarm and a change name their latest leading channel and link to the page, also once the agent is gone
    interval: 1m
    input_series:
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: 1x10 stale}
      - {series: 'offnominal_changed{instance="a", monitor="pump"}', values: 1x10 stale}
      - {series: 'offnominal_leading_channel_timestamp_seconds{instance="a", monitor="pump", event="alarm", channel="flow", page="http://edge/monitors/pump"}', values: 1 1 stale}
      - {series: 'offnominal_leading_channel_timestamp_seconds{instance="a", monitor="pump", event="alarm", channel="amps", page="http://edge/monitors/pump"}', values: _ _ 120x8 stale}
      - {series: 'offnominal_leading_channel_timestamp_seconds{instance="a", monitor="pump", event="change", channel="oil", page="http://edge/monitors/pump"}', values: 200x10 stale}
    alert_rule_test:
      - eval_time: 5m
        alertname: OffnominalAlarm
        exp_alerts: &named
          - exp_labels: {instance: a, monitor: pump, severity: critical, channel: amps, page: "http://edge/monitors/pump"}
            exp_annotations: {summary: "pump is not behaving normally, most of all in amps. Its episode is in the review queue: http://edge/monitors/pump"}
      - {eval_time: 30m, alertname: OffnominalAlarm, exp_alerts: *named}
      - eval_time: 5m
        alertname: OffnominalChanged
        exp_alerts:
          - exp_labels: {instance: a, monitor: pump, severity: warning, channel: oil, page: "http://edge/monitors/pump"}
            exp_annotations: {summary: "pump has a lasting change from its reference, most of all in oil. Answer it in the review queue: http://edge/monitors/pump"}

  - name: the first alarm fires though it came and went between scrapes, unless it is shelved or only for review
    interval: 1m
    input_series:
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: 0x20}
      - {series: 'offnominal_episodes_total{instance="a", monitor="pump", verdict="anomaly"}', values: 0 0 1x18}
      - {series: 'offnominal_episodes_total{instance="a", monitor="oven", verdict="review"}', values: 0 0 1x18}
      - {series: 'offnominal_episodes_total{instance="a", monitor="fan", verdict="anomaly"}', values: 0 0 1x18}
      - {series: 'offnominal_alarm{instance="a", monitor="oven"}', values: 0x20}
      - {series: 'offnominal_alarm{instance="a", monitor="fan"}', values: 0x20}
      - {series: 'offnominal_shelved{instance="a", monitor="fan"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: OffnominalAlarm, exp_alerts: *alarm}
      - {eval_time: 8m, alertname: OffnominalAlarm}

  - name: a counter that is first seen above 0 fires only if its episode is recent, and one that falls never does
    interval: 1m
    input_series:
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: _ _ 0x8}
      - {series: 'offnominal_alarm{instance="a", monitor="oven"}', values: _ 0x9}
      - {series: 'offnominal_episodes_total{instance="a", monitor="pump", verdict="anomaly"}', values: _ _ 1x8}
      - {series: 'offnominal_queue_newest_age_seconds{instance="a", monitor="pump", verdict="anomaly"}', values: _ _ 9+60x8}
      - {series: 'offnominal_episodes_total{instance="a", monitor="oven", verdict="anomaly"}', values: _ 7 5x8}
      - {series: 'offnominal_queue_newest_age_seconds{instance="a", monitor="oven", verdict="anomaly"}', values: _ 9000x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: OffnominalAlarm, exp_alerts: *alarm}
      - {eval_time: 8m, alertname: OffnominalAlarm}

  - name: one of two alarming assets goes silent, is named, and is not reported as recovered
    interval: 1m
    input_series:
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: 1x30}
      - {series: 'offnominal_alarm{instance="a", monitor="fan"}', values: 1x10 0x20}
      - {series: 'offnominal_part_up{instance="a", part="sensors"}', values: 1x30}
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="anomaly"}', values: 1 1 stale}
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="stale"}', values: _ _ 1x28}
      - {series: 'offnominal_monitor_state{instance="a", monitor="oven", state="stale"}', values: 1x30}
      - {series: 'offnominal_shelved{instance="a", monitor="oven"}', values: 1x30}
    alert_rule_test:
      - eval_time: 3m
        alertname: OffnominalNoData
        exp_alerts:
          - exp_labels: {instance: a, monitor: pump, severity: critical}
            exp_annotations: {summary: "pump has stopped sending, so its condition is not known."}
      - {eval_time: 25m, alertname: OffnominalAlarm, exp_alerts: *alarm}

  - name: an agent that is down alerts, and its alarms stand
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="offnominal"}', values: 1 1 0x60}
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: 1 1 stale}
      - {series: 'offnominal_alarm{instance="a", monitor="fan"}', values: 1 0 stale}
      - {series: 'offnominal_part_up{instance="a", part="sensors"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: OffnominalAgentDown}
      - eval_time: 3m
        alertname: OffnominalAgentDown
        exp_alerts:
          - exp_labels: {instance: a, job: offnominal, severity: critical}
            exp_annotations: {summary: "The agent at a does not answer, so nothing is watched."}
      - {eval_time: 50m, alertname: OffnominalAlarm, exp_alerts: *alarm}
      - {eval_time: 50m, alertname: OffnominalNotScraped}

  - name: a change warns through a stop and until it is answered, unless it is shelved, and is no alarm
    interval: 1m
    input_series:
      - {series: 'offnominal_changed{instance="a", monitor="pump"}', values: 0 1x20 0x10}
      - {series: 'offnominal_alarm{instance="a", monitor="pump"}', values: 0x30}
      - {series: 'offnominal_shelved{instance="a", monitor="pump"}', values: 0x30}
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="changed"}', values: _ 1x14 stale}
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="machine_off"}', values: _x16 1x14}
      - {series: 'offnominal_changed{instance="a", monitor="fan"}', values: 1x30}
      - {series: 'offnominal_shelved{instance="a", monitor="fan"}', values: 1x30}
      - {series: 'offnominal_part_up{instance="a", part="sensors"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: OffnominalChanged}
      - eval_time: 1m
        alertname: OffnominalChanged
        exp_alerts: &changed
          - exp_labels: {instance: a, monitor: pump, severity: warning}
            exp_annotations: {summary: pump has a lasting change from its reference. Answer it in the review queue.}
      - {eval_time: 14m, alertname: OffnominalAlarm}
      - {eval_time: 14m, alertname: OffnominalCannotJudge}
      - {eval_time: 20m, alertname: OffnominalChanged, exp_alerts: *changed}
      - {eval_time: 22m, alertname: OffnominalChanged}

  - name: a change stands while the agent is down, and a shelved one stays quiet
    interval: 1m
    input_series:
      - {series: 'offnominal_changed{instance="a", monitor="pump"}', values: 1 1 stale}
      - {series: 'offnominal_changed{instance="a", monitor="fan"}', values: 1 1 stale}
      - {series: 'offnominal_shelved{instance="a", monitor="fan"}', values: 1 1 stale}
      - {series: 'offnominal_part_up{instance="a", part="sensors"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 50m, alertname: OffnominalChanged, exp_alerts: *changed}

  - name: conditions that the history never held warn once they have lasted, and are no alarm
    interval: 1m
    input_series:
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="unknown_conditions"}', values: 1x20}
      - {series: 'offnominal_episodes_total{instance="a", monitor="pump", verdict="unknown"}', values: 0 1x19}
    alert_rule_test:
      - {eval_time: 2m, alertname: OffnominalAlarm}
      - {eval_time: 9m, alertname: OffnominalCannotJudge}
      - eval_time: 10m
        alertname: OffnominalCannotJudge
        exp_alerts:
          - exp_labels: {instance: a, monitor: pump, severity: warning}
            exp_annotations: {summary: "pump gives no verdicts. `offnominal status` says why."}

  - name: a monitor that scores nothing alerts whatever states it passes through, unless its machine is off
    interval: 1m
    input_series:
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="stale"}', values: &even "1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale"}
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="warming_up"}', values: &odd "stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1"}
      - {series: 'offnominal_monitor_state{instance="a", monitor="fan", state="stale"}', values: *even}
      - {series: 'offnominal_monitor_state{instance="a", monitor="fan", state="machine_off"}', values: *odd}
      - {series: 'offnominal_monitor_state{instance="a", monitor="oven", state="waiting"}', values: 1 stale}
      - {series: 'offnominal_monitor_state{instance="a", monitor="oven", state="warming_up"}', values: _ 1x50}
    alert_rule_test:
      - {eval_time: 40m, alertname: OffnominalNoData}
      - eval_time: 40m
        alertname: OffnominalNothingScored
        exp_alerts:
          - exp_labels: {instance: a, monitor: pump, severity: critical}
            exp_annotations: {summary: "pump has scored nothing for half an hour. `offnominal status` says why."}

  - name: a machine whose runs are all too short to settle warns after a day
    interval: 30m
    input_series:
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="settling"}', values: *even}
      - {series: 'offnominal_monitor_state{instance="a", monitor="pump", state="machine_off"}', values: *odd}
    alert_rule_test:
      - eval_time: 1450m
        alertname: OffnominalNotWatching
        exp_alerts:
          - exp_labels: {instance: a, monitor: pump, severity: warning}
            exp_annotations: {summary: "pump has had no model, or has been warming up, for a day."}

  - name: a Prometheus with no such job says so
    alert_rule_test:
      - eval_time: 6m
        alertname: OffnominalNotScraped
        exp_alerts:
          - exp_labels: {job: offnominal, severity: critical}
            exp_annotations: {summary: Prometheus has no target in the job "offnominal".}

  - name: one unreadable message alerts, and ignored or retained ones do not
    interval: 1m
    input_series:
      - {series: 'offnominal_messages_refused_total{monitor="pump", reason="bad_json"}', values: 0 1x30}
      - {series: 'offnominal_messages_refused_total{monitor="pump", reason="ignored"}', values: 0+9x30}
      - {series: 'offnominal_messages_refused_total{monitor="pump", reason="retained"}', values: 0+9x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: OffnominalMessagesRefused
        exp_alerts:
          - exp_labels: {monitor: pump, reason: bad_json, severity: info}
            exp_annotations: {summary: pump could not use a message (bad_json).}
      - {eval_time: 20m, alertname: OffnominalMessagesRefused}

  - name: a session that was lost before the first scrape alerts, for a while
    interval: 1m
    input_series:
      - {series: 'offnominal_broker_sessions_lost_total{instance="a"}', values: 1x30}
      - {series: 'offnominal_uptime_seconds{instance="a"}', values: 5+60x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: OffnominalMessagesLost
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "The broker of a has lost a session, or dropped messages for some client."}
      - {eval_time: 20m, alertname: OffnominalMessagesLost}

  - name: each lasting trouble alerts on the agent that has it, and a stopped machine is none
    interval: 4m
    input_series:
      - {series: 'up{instance="ill", job="offnominal"}', values: 1x400}
      - {series: 'offnominal_channel_fault{instance="ill", monitor="pump", channel="amps"}', values: 1x400}
      - {series: 'offnominal_queue_oldest_age_seconds{instance="ill", monitor="pump"}', values: 700000x400}
      - {series: 'offnominal_monitor_state{instance="ill", monitor="pump", state="bad_input"}', values: 1x400}
      - {series: 'offnominal_monitor_state{instance="ill", monitor="fan", state="no_model"}', values: 1x400}
      - {series: 'offnominal_clock_skew_seconds{instance="ill", monitor="pump"}', values: -3600x400}
      - {series: 'offnominal_drift{instance="ill", monitor="pump"}', values: 1x400}
      - {series: 'offnominal_last_retrain_outcome{instance="ill", monitor="pump", outcome="failed"}', values: 1x400}
      - {series: 'offnominal_last_retrain_timestamp_seconds{instance="ill", monitor="pump"}', values: -1300000x400}
      - {series: 'offnominal_broker_connected{instance="ill"}', values: 0x400}
      - {series: 'offnominal_database_readable{instance="ill"}', values: 0x400}
      - {series: 'offnominal_lag_seconds{instance="ill", part="sensors"}', values: 90x400}
      - {series: 'offnominal_disk_free_bytes{instance="ill"}', values: 1000000000x400}
      - {series: 'offnominal_queue_oldest_age_seconds{instance="well", monitor="pump"}', values: 300000x400}
      - {series: 'offnominal_monitor_state{instance="well", monitor="pump", state="machine_off"}', values: 1x400}
      - {series: 'offnominal_clock_skew_seconds{instance="well", monitor="pump"}', values: -30x400}
      - {series: 'offnominal_drift{instance="well", monitor="pump"}', values: 0x400}
      - {series: 'offnominal_last_retrain_outcome{instance="well", monitor="pump", outcome="kept"}', values: 1x400}
      - {series: 'offnominal_last_retrain_timestamp_seconds{instance="well", monitor="pump"}', values: 0x400}
      - {series: 'offnominal_broker_connected{instance="well"}', values: 1x400}
      - {series: 'offnominal_healthy{instance="well"}', values: 1x400}
      - {series: 'offnominal_lag_seconds{instance="well", part="sensors"}', values: 1x400}
      - {series: 'offnominal_disk_free_bytes{instance="well"}', values: 9000000000x400}
      - {series: 'offnominal_disk_size_bytes{instance="well"}', values: 32000000000x400}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {value: 1, labels: '{instance="ill", alertname="OffnominalInstrumentFault"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalReviewOverdue"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalCannotJudge"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalNotWatching"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalClockSkew"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalDrift"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalRetrainFailed"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalRetrainOverdue"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalBrokerDown"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalUnhealthy"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalFallingBehind"}'}
          - {value: 1, labels: '{instance="ill", alertname="OffnominalDiskLow"}'}
