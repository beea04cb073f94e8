# Alert rules for one Tickwheel installation whose nodes are all scraped, as the job `tickwheel`.
# docs/operations.md describes the metrics.
groups:
  - name: tickwheel
    rules:
      - alert: TickwheelNodeDown
        expr: up{job="tickwheel"} == 0 or tickwheel_process_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.process }}, process {{ . }},{{ end }} does not answer."

      - alert: TickwheelBucketsUnowned
        expr: (sum(tickwheel_buckets) or vector(0)) < 256
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Only {{ $value }} of the 256 buckets (shares of all jobs) have a scheduler: the other jobs do not fire."

      - alert: TickwheelPostgresUnreachable
        expr: min without (process) (tickwheel_postgres_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres."

      - alert: TickwheelNatsUnreachable
        expr: min without (process) (tickwheel_nats_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS."

      - alert: TickwheelFiresHeldUp
        expr: max by (cause) (tickwheel_held_up) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Due fires cannot be delivered or recorded: {{ $labels.cause }}. `tickwheel status` says why."

      - alert: TickwheelFiresLate
        expr: histogram_quantile(0.99, sum by (le, kind) (rate(tickwheel_lateness_seconds_bucket[5m]))) > 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One {{ $labels.kind }} fire in a hundred starts {{ $value | humanizeDuration }} late, or later."

      - alert: TickwheelBacklogOld
        expr: max by (kind) (tickwheel_backlog_age_seconds{worker="live"}) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} fire has waited {{ $value | humanizeDuration }} for capacity or a limit."

      - alert: TickwheelNoWorker
        expr: sum by (kind) (tickwheel_backlog{worker="none"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} due {{ $labels.kind }} fires have no live executor. GET /v1/tasks names the tasks."

      - alert: TickwheelRunsFailing
        expr: |
          sum by (kind) (rate(tickwheel_runs_total{status=~"FAILED|TIMED_OUT"}[10m]))
            / sum by (kind) (rate(tickwheel_runs_total[10m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.kind }} runs fail."

      - alert: TickwheelDeadLetters
        expr: sum by (kind) (increase(tickwheel_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Some {{ $labels.kind }} fires have failed for good."

      - alert: TickwheelUnreadableJobs
        expr: sum(increase(tickwheel_unreadable_total[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Some jobs are due and do not fire, as a node cannot read them. Its log says why."

      - alert: TickwheelLeasesExpiring
        expr: sum by (kind) (increase(tickwheel_losses_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} executors keep dying, or being cut off, in the middle of attempts."

      - alert: TickwheelNoJanitor
        expr: max(tickwheel_janitor) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "No node is the janitor, so no history partitions are made and nothing expires."

      - alert: TickwheelChoreFailing
        expr: max by (chore) (tickwheel_chore_failing) == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "The janitor's chore {{ $labels.chore }} keeps failing. Its log says why."
