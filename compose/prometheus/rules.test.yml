# promtool test rules rules.test.yml
# Each alert is checked once while it must be quiet, and once when it must fire.
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [ardswatch-feeds, ardswatch]

tests:
  - interval: 1m
    alert_rule_test:
      - alertname: Watchdog
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: none }
            exp_annotations:
              summary: Always firing. Page when it stops arriving.
              runbook: docs/runbooks.md#watchdog

  - interval: 1m
    input_series:
      - { series: 'ardswatch_service_up{service="mllp"}', values: 1x20 }
      - { series: 'ardswatch_service_up{service="decoder"}', values: 1x20 }
      - { series: 'ardswatch_service_up{service="films"}', values: 1x20 }
      - { series: 'ardswatch_service_up{service="board"}', values: 1x20 }
      - { series: 'ardswatch_service_up{service="agents"}', values: 1x4 stale }
    alert_rule_test:
      - { alertname: ArdswatchServiceMissing, eval_time: 4m, exp_alerts: [] }
      - alertname: ArdswatchServiceMissing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, service: agents }
            exp_annotations:
              summary: No process is running agents.
              runbook: docs/runbooks.md#ardswatchservicemissing

  - interval: 1m
    input_series:
      - { series: 'up{job="ardswatch", instance="w1"}', values: 1x4 0x9 }
    alert_rule_test:
      - { alertname: ArdswatchProcessDown, eval_time: 6m, exp_alerts: [] }
      - alertname: ArdswatchProcessDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: ardswatch, instance: w1 }
            exp_annotations:
              summary: w1 does not answer.
              runbook: docs/runbooks.md#ardswatchprocessdown

  - interval: 1m
    input_series:
      - { series: 'ardswatch_service_up{service="kafka", instance="w1"}', values: 1x4 0x9 }
    alert_rule_test:
      - { alertname: ArdswatchKafkaUnreachable, eval_time: 5m, exp_alerts: [] }
      - alertname: ArdswatchKafkaUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, service: kafka, instance: w1 }
            exp_annotations:
              summary: w1 cannot reach Kafka.
              runbook: docs/runbooks.md#ardswatchkafkaunreachable

  - interval: 1m
    input_series:
      - { series: 'ardswatch_service_up{service="agents", instance="w1"}', values: 0x20 }
      - { series: 'ardswatch_service_up{service="kafka", instance="w1"}', values: 0x5 1x14 }
    alert_rule_test:
      - { alertname: ArdswatchServiceStuck, eval_time: 5m, exp_alerts: [] }
      - alertname: ArdswatchServiceStuck
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, service: agents, instance: w1 }
            exp_annotations:
              summary: agents on w1 is stuck or still recovering.
              runbook: docs/runbooks.md#ardswatchservicestuck

  - interval: 1m
    input_series:
      - { series: 'ardswatch_service_restarts_total{service="films"}', values: 0x20 1x20 2+1x10 }
    alert_rule_test:
      - { alertname: ArdswatchServiceRestarting, eval_time: 30m, exp_alerts: [] }
      - alertname: ArdswatchServiceRestarting
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, service: films }
            exp_annotations:
              summary: films keeps failing and restarting.
              runbook: docs/runbooks.md#ardswatchservicerestarting

  - interval: 1m
    input_series:
      - { series: 'ardswatch_feed_last_message_timestamp_seconds{feed="monitors"}', values: 0+60x20 1200x30 }
      - { series: 'ardswatch_feed_last_message_timestamp_seconds{feed="replay"}', values: 0+60x50 }
    alert_rule_test:
      - { alertname: ArdswatchNoMessages, eval_time: 30m, exp_alerts: [] }
      - alertname: ArdswatchNoMessages
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No live feed has sent anything for over 10 minutes.
              runbook: docs/runbooks.md#ardswatchnomessages

  - interval: 1m
    input_series:
      - { series: 'ardswatch_feed_last_message_timestamp_seconds{feed="monitors"}', values: 0+60x30 1800x5 stale }
      - { series: 'ardswatch_messages_total{feed="monitors"}', values: 0+600x30 18000x5 stale }
      - { series: 'ardswatch_feed_last_message_timestamp_seconds{feed="labs"}', values: 60x60 }
      - { series: 'ardswatch_messages_total{feed="labs"}', values: 0 1x59 }
    alert_rule_test:
      - { alertname: ArdswatchFeedSilent, eval_time: 45m, exp_alerts: [] }
      - alertname: ArdswatchFeedSilent
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: critical, feed: monitors }
            exp_annotations:
              summary: The feed monitors has gone silent.
              runbook: docs/runbooks.md#ardswatchfeedsilent

  - interval: 1m
    input_series:
      - { series: 'ardswatch_messages_total{feed="gases"}', values: 0+10x90 }
      - { series: 'ardswatch_values_dropped_total{feed="gases", cause="not_used"}', values: 0+50x90 }
      - { series: 'ardswatch_values_dropped_total{feed="gases", cause="unknown_unit"}', values: 0x40 0+10x49 }
    alert_rule_test:
      - { alertname: ArdswatchFeedUnreadable, eval_time: 40m, exp_alerts: [] }
      - alertname: ArdswatchFeedUnreadable
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, feed: gases, cause: unknown_unit }
            exp_annotations:
              summary: The feed gases is losing data to unknown_unit.
              runbook: docs/runbooks.md#ardswatchfeedunreadable

  - interval: 1m
    input_series:
      - { series: 'ardswatch_gateway_answers_total{gateway="mllp", outcome="accepted"}', values: 0+60x50 }
      - { series: 'ardswatch_gateway_answers_total{gateway="mllp", outcome="not_allowed"}', values: 0x20 1+1x29 }
    alert_rule_test:
      - { alertname: ArdswatchSendersTurnedAway, eval_time: 20m, exp_alerts: [] }
      - alertname: ArdswatchSendersTurnedAway
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, gateway: mllp, outcome: not_allowed }
            exp_annotations:
              summary: The mllp gateway is turning senders away (not_allowed).
              runbook: docs/runbooks.md#ardswatchsendersturnedaway

  - interval: 1m
    input_series:
      - { series: 'ardswatch_backlog_assessments_total', values: 0+90x5 450x24 460+10x40 }
    alert_rule_test:
      - { alertname: ArdswatchFeedBehind, eval_time: 25m, exp_alerts: [] }
      - alertname: ArdswatchFeedBehind
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: A live feed's values are over 6 hours old, so their alerts page no one.
              runbook: docs/runbooks.md#ardswatchfeedbehind

  - interval: 1m
    input_series:
      - { series: 'ardswatch_consumer_lag_seconds{consumer="agents"}', values: 0 90 0x3 120x9 }
      - { series: 'ardswatch_consumer_lag_seconds{consumer="films"}', values: 900x15 }
    alert_rule_test:
      - { alertname: ArdswatchLagging, eval_time: 4m, exp_alerts: [] }
      - alertname: ArdswatchLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, consumer: agents }
            exp_annotations:
              summary: agents is 2m 0s behind.
              runbook: docs/runbooks.md#ardswatchlagging

  - interval: 1m
    input_series:
      - { series: 'ardswatch_latency_seconds_bucket{output="risk", le="15"}', values: 0+100x30 3090+90x40 }
      - { series: 'ardswatch_latency_seconds_bucket{output="risk", le="60"}', values: 0+100x71 }
      - { series: 'ardswatch_latency_seconds_bucket{output="risk", le="+Inf"}', values: 0+100x71 }
    alert_rule_test:
      - { alertname: ArdswatchSlow, eval_time: 30m, exp_alerts: [] }
      - alertname: ArdswatchSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Over 1% of risks come more than 15 seconds after their data.
              runbook: docs/runbooks.md#ardswatchslow

  - interval: 1m
    input_series:
      - { series: 'ardswatch_records_lost_total{consumer="decoder"}', values: 0x5 7x5 }
    alert_rule_test:
      - { alertname: ArdswatchRecordsLost, eval_time: 5m, exp_alerts: [] }
      - alertname: ArdswatchRecordsLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, consumer: decoder }
            exp_annotations:
              summary: Kafka deleted records before decoder had read them.
              runbook: docs/runbooks.md#ardswatchrecordslost

  - interval: 1m
    input_series:
      - { series: 'ardswatch_patients{status="ok"}', values: 18x40 10x40 }
      - { series: 'ardswatch_patients{status="stale"}', values: 2x40 10x40 }
      - { series: 'ardswatch_patients{status="discharged"}', values: 50x81 }
    alert_rule_test:
      - { alertname: ArdswatchPatientsUnseen, eval_time: 40m, exp_alerts: [] }
      - alertname: ArdswatchPatientsUnseen
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 50% of patients have too little recent data for a forecast.
              runbook: docs/runbooks.md#ardswatchpatientsunseen

  - interval: 1m
    input_series:
      - { series: 'ardswatch_forecast_failures_total', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: ArdswatchForecastFailing, eval_time: 5m, exp_alerts: [] }
      - alertname: ArdswatchForecastFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: The model is failing, and patients go without a forecast.
              runbook: docs/runbooks.md#ardswatchforecastfailing

  - interval: 1m
    input_series:
      - { series: 'ardswatch_consumer_lag_seconds{consumer="films"}', values: 60x10 600x10 }
    alert_rule_test:
      - { alertname: ArdswatchFilmsWaiting, eval_time: 10m, exp_alerts: [] }
      - alertname: ArdswatchFilmsWaiting
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Films have waited 10m 0s to be scored.
              runbook: docs/runbooks.md#ardswatchfilmswaiting

  - interval: 1m
    input_series:
      - { series: 'ardswatch_delivery_backlog_seconds{receiver="webhook"}', values: 5x5 120x5 }
    alert_rule_test:
      - { alertname: ArdswatchDeliveryStalled, eval_time: 5m, exp_alerts: [] }
      - alertname: ArdswatchDeliveryStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, receiver: webhook }
            exp_annotations:
              summary: Alerts have waited 2m 0s for the webhook receiver.
              runbook: docs/runbooks.md#ardswatchdeliverystalled

  - interval: 1m
    input_series:
      - { series: 'ardswatch_delivery_skipped_total{receiver="alarm", cause="replay"}', values: 0+1x11 }
      - { series: 'ardswatch_delivery_skipped_total{receiver="alarm", cause="abandoned"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: ArdswatchAlertsAbandoned, eval_time: 5m, exp_alerts: [] }
      - alertname: ArdswatchAlertsAbandoned
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, receiver: alarm }
            exp_annotations:
              summary: The alarm receiver refused an episode's end for a day.
              runbook: docs/runbooks.md#ardswatchalertsabandoned

  - interval: 1m
    input_series:
      - { series: 'ardswatch_input_shift_ratio{variable="pao2"}', values: 0.4x40 -4x40 }
    alert_rule_test:
      - { alertname: ArdswatchInputDrift, eval_time: 40m, exp_alerts: [] }
      - alertname: ArdswatchInputDrift
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, variable: pao2 }
            exp_annotations:
              summary: pao2 is far from what the model was trained on.
              runbook: docs/runbooks.md#ardswatchinputdrift

  - interval: 1m
    input_series:
      - { series: 'ardswatch_learner_predicted_over_observed_ratio', values: 0.4x800 }
      - { series: 'ardswatch_learner_onsets', values: 5x400 20x399 }
    alert_rule_test:
      - { alertname: ArdswatchMiscalibrated, eval_time: 400m, exp_alerts: [] }
      - alertname: ArdswatchMiscalibrated
        eval_time: 790m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The forecast is off by more than a factor of two on this site.
              runbook: docs/runbooks.md#ardswatchmiscalibrated

  - interval: 1m
    input_series:
      - { series: 'ardswatch_model_info{version="a", instance="w1"}', values: 1x60 }
      - { series: 'ardswatch_model_info{version="b", instance="w2"}', values: 1x60 }
    alert_rule_test:
      - { alertname: ArdswatchVersionsDiffer, eval_time: 20m, exp_alerts: [] }
      - alertname: ArdswatchVersionsDiffer
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Processes run different releases or models.
              runbook: docs/runbooks.md#ardswatchversionsdiffer
