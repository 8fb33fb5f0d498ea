groups:
  - name: quietus
    rules:
      - alert: QuietusContainerStuck
        expr: quietus_stuck_containers > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has containers that cannot be killed"
          action: Find them with `quietus ps`. `quietus why ID` names each survivor and its remedy.

      - alert: QuietusContainerUnwatched
        # Longer than two runs of quietus-recover.timer, which mends most cases.
        expr: quietus_unwatched_containers > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has containers that nothing watches"
          action: Run `quietus doctor`.

      - alert: QuietusContainerIdleAfterOom
        expr: quietus_idle_after_oom_containers > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has containers that are idle after an OOM kill"
          action: Find them with `quietus ps`, and restart any that should be busy. `quietus why ID` names the victim.

      - alert: QuietusGpuQuarantined
        expr: quietus_gpus{state="quarantined"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is withholding GPUs"
          action: Run `quietus gpu list` for the reason.

      - alert: QuietusTeardownsFailing
        expr: increase(quietus_destroy_failures_total{kind="container"}[1h]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "Teardowns keep failing on {{ $labels.instance }}"
          action: Look for a common cause in `quietus events --since=1h`.

      - alert: QuietusOrphanResisted
        expr: increase(quietus_destroy_failures_total{kind="orphan"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Recovery could not finish a leftover container on {{ $labels.instance }}"
          action: Find it with `quietus ps`, then run `quietus why ID`.

      - alert: QuietusOomKills
        expr: increase(quietus_oom_kills_total[15m]) > 0
        labels: { severity: info }
        annotations:
          summary: "The OOM killer has struck in a container on {{ $labels.instance }}"
          action: Find it with `quietus events --since=15m`. `quietus why ID` names the limit.

      - alert: QuietusOomWarningsRepeat
        expr: increase(quietus_oom_warnings_total[1h]) >= 10
        labels: { severity: info }
        annotations:
          summary: "Containers on {{ $labels.instance }} keep coming close to their memory limits"
          action: Find them with `quietus events --since=1h`. `quietus why ID` shows what held the memory.

      - alert: QuietusMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?quietus\\.prom"} > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The metrics of quietus on {{ $labels.instance }} are out of date"
          action: Run `systemctl status quietus-metrics`.
