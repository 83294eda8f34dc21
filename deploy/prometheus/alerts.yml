# Example alerts. The thresholds are starting points: set them by how your jobs behave.
groups:
  - name: muster
    rules:
      - alert: MusterUnreachable
        expr: up{job="muster"} == 0 or muster_up == 0
        for: 2m
        annotations:
          summary: The dashboard does not answer, or cannot list the jobs.

      - alert: MusterServerDown
        expr: >
          muster_servers{kind="standing"} == 0
          and max_over_time(muster_servers{kind="standing"}[1d]) > 0
        for: 2m
        annotations:
          summary: The standing server has stopped. Its jobs end when their reconnect window does.

      - alert: MusterJobHung
        expr: muster_jobs_hung > 0
        for: 10m
        annotations:
          summary: A job makes no progress. `muster jobs --live` names it, and the task at fault.

      - alert: MusterJobFailed
        expr: increase(muster_jobs_ended_total{result=~"failed|lost"}[15m]) > 0
        annotations:
          summary: A job has failed. `muster jobs` says why.

      - alert: MusterRestartsOften
        expr: increase(muster_restarts_total[1h]) > 5
        annotations:
          summary: Jobs have restarted {{ $value | printf "%.0f" }} times in an hour.

      - alert: MusterHostLost
        expr: increase(muster_hosts_lost_total[15m]) > 0
        annotations:
          summary: A job has lost a host. `muster status` names it.

      - alert: MusterTimeLost
        expr: sum without (reason) (increase(muster_lost_seconds_total[1h])) > 600
        annotations:
          summary: Faults have cost jobs {{ $value | humanizeDuration }} in an hour.

      - alert: MusterLogFlood
        expr: rate(muster_log_bytes_total[5m]) > 20e6
        for: 10m
        annotations:
          summary: Tasks print {{ $value | humanize }}B a second, which the server stores.

      # These methods never wait for another task, so their time is the server's own, or its disk's.
      - alert: MusterSlowCalls
        expr: >
          histogram_quantile(0.99, sum without (method) (rate(
            muster_call_duration_seconds_bucket{method=~"Register|Broadcast|Read|GetJob"}[5m]))) > 1
        for: 10m
        annotations:
          summary: One call in a hundred takes the server over a second.

      - alert: MusterServerMemory
        expr: muster_server_memory_bytes{kind="standing"} > 4 * 2^30
        for: 10m
        annotations:
          summary: The standing server holds {{ $value | humanize1024 }}B of memory.
