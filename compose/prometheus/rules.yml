# Each alert has a runbook in docs/runbooks.md, and a test in rules.test.yml.
groups:
  - name: ardswatch-feeds
    rules:
      # Over two days, so that a restart of the worker does not forget a feed.
      - record: feed:ardswatch_silence:seconds
        expr: time() - max by (feed) (max_over_time(ardswatch_feed_last_message_timestamp_seconds{feed!="replay"}[2d]))
      - record: feed:ardswatch_messages:rate15m
        expr: sum by (feed) (rate(ardswatch_messages_total{feed!="replay"}[15m]))

  - name: ardswatch
    rules:
      - alert: Watchdog
        expr: vector(1)
        labels: { severity: none }
        annotations:
          summary: Always firing. Page when it stops arriving.
          runbook: docs/runbooks.md#watchdog

      - alert: ArdswatchServiceMissing
        expr: >
          absent(ardswatch_service_up{service="mllp"}) or absent(ardswatch_service_up{service="decoder"})
          or absent(ardswatch_service_up{service="agents"}) or absent(ardswatch_service_up{service="films"})
          or absent(ardswatch_service_up{service="board"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No process is running {{ $labels.service }}.
          runbook: docs/runbooks.md#ardswatchservicemissing

      - alert: ArdswatchProcessDown
        expr: up{job="ardswatch"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbooks.md#ardswatchprocessdown

      - alert: ArdswatchKafkaUnreachable
        expr: ardswatch_service_up{service="kafka"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka."
          runbook: docs/runbooks.md#ardswatchkafkaunreachable

      - alert: ArdswatchServiceStuck
        expr: >
          ardswatch_service_up{service=~"mllp|fhir|dicom|decoder|agents|board"} == 0
          unless on (instance) ardswatch_service_up{service="kafka"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} is stuck or still recovering."
          runbook: docs/runbooks.md#ardswatchservicestuck

      - alert: ArdswatchServiceRestarting
        expr: sum by (service) (increase(ardswatch_service_restarts_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} keeps failing and restarting."
          runbook: docs/runbooks.md#ardswatchservicerestarting

      - alert: ArdswatchNoMessages
        expr: (min(feed:ardswatch_silence:seconds) or vector(Inf)) > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No live feed has sent anything for over 10 minutes.
          runbook: docs/runbooks.md#ardswatchnomessages

      # A monitor feed is missed in 15 minutes. Labs and films may rightly be quiet for a night.
      - alert: ArdswatchFeedSilent
        expr: >
          (feed:ardswatch_silence:seconds > 900 and max_over_time(feed:ardswatch_messages:rate15m[12h]) > 1 / 6)
          or feed:ardswatch_silence:seconds{feed!="default"} > 12 * 3600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The feed {{ $labels.feed }} has gone silent.
          runbook: docs/runbooks.md#ardswatchfeedsilent

      - alert: ArdswatchFeedUnreadable
        expr: >
          sum by (feed, cause) (
            rate(ardswatch_messages_refused_total[15m]) > 0
            or rate(ardswatch_values_dropped_total{cause=~"unknown_.*|.*_unit|.*_codes?|.*_time|no_time_zone"}[15m])
          ) / on (feed) group_left feed:ardswatch_messages:rate15m > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The feed {{ $labels.feed }} is losing data to {{ $labels.cause }}.
          runbook: docs/runbooks.md#ardswatchfeedunreadable

      - alert: ArdswatchSendersTurnedAway
        expr: sum by (gateway, outcome) (rate(ardswatch_gateway_answers_total{outcome!~"accepted|refused"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.gateway }} gateway is turning senders away ({{ $labels.outcome }}).
          runbook: docs/runbooks.md#ardswatchsendersturnedaway

      - alert: ArdswatchFeedBehind
        expr: sum(rate(ardswatch_backlog_assessments_total[5m])) > 0
        for: 20m
        labels: { severity: critical }
        annotations:
          summary: A live feed's values are over 6 hours old, so their alerts page no one.
          runbook: docs/runbooks.md#ardswatchfeedbehind

      - alert: ArdswatchLagging
        expr: max by (consumer) (ardswatch_consumer_lag_seconds{consumer=~"decoder|agents"}) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.consumer }} is {{ $value | humanizeDuration }} behind."
          runbook: docs/runbooks.md#ardswatchlagging

      - alert: ArdswatchSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(ardswatch_latency_seconds_bucket{output="risk"}[10m]))) > 15
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of risks come more than 15 seconds after their data.
          runbook: docs/runbooks.md#ardswatchslow

      - alert: ArdswatchRecordsLost
        expr: sum by (consumer) (increase(ardswatch_records_lost_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: Kafka deleted records before {{ $labels.consumer }} had read them.
          runbook: docs/runbooks.md#ardswatchrecordslost

      - alert: ArdswatchPatientsUnseen
        expr: >
          sum(ardswatch_patients{status=~"stale|insufficient_data"})
          / sum(ardswatch_patients{status=~"ok|stale|insufficient_data"}) > 0.3
          and sum(ardswatch_patients{status=~"stale|insufficient_data"}) >= 3
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of patients have too little recent data for a forecast."
          runbook: docs/runbooks.md#ardswatchpatientsunseen

      - alert: ArdswatchForecastFailing
        expr: sum(increase(ardswatch_forecast_failures_total[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: The model is failing, and patients go without a forecast.
          runbook: docs/runbooks.md#ardswatchforecastfailing

      - alert: ArdswatchFilmsWaiting
        expr: max(ardswatch_consumer_lag_seconds{consumer="films"}) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Films have waited {{ $value | humanizeDuration }} to be scored.
          runbook: docs/runbooks.md#ardswatchfilmswaiting

      - alert: ArdswatchDeliveryStalled
        expr: max by (receiver) (ardswatch_delivery_backlog_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Alerts have waited {{ $value | humanizeDuration }} for the {{ $labels.receiver }} receiver.
          runbook: docs/runbooks.md#ardswatchdeliverystalled

      - alert: ArdswatchAlertsAbandoned
        expr: sum by (receiver) (increase(ardswatch_delivery_skipped_total{cause="abandoned"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.receiver }} receiver refused an episode's end for a day.
          runbook: docs/runbooks.md#ardswatchalertsabandoned

      - alert: ArdswatchInputDrift
        expr: max by (variable) (abs(ardswatch_input_shift_ratio)) > 1.5
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.variable }} is far from what the model was trained on."
          runbook: docs/runbooks.md#ardswatchinputdrift

      - alert: ArdswatchMiscalibrated
        expr: abs(log2(ardswatch_learner_predicted_over_observed_ratio)) > 1 and ardswatch_learner_onsets >= 20
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: The forecast is off by more than a factor of two on this site.
          runbook: docs/runbooks.md#ardswatchmiscalibrated

      - alert: ArdswatchVersionsDiffer
        expr: count(count by (version) (ardswatch_model_info)) > 1 or count(count by (version) (ardswatch_build_info)) > 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Processes run different releases or models.
          runbook: docs/runbooks.md#ardswatchversionsdiffer
