# promtool test rules alerts_test.yml
# Host a has the trouble. Host b comes close, and must stay quiet.
rule_files: [alerts.yml]

tests:
  - name: a container that stays stuck alerts, and one that frees itself does not
    interval: 1m
    input_series:
      - { series: 'quietus_stuck_containers{instance="a"}', values: 0 1x10 }
      - { series: 'quietus_stuck_containers{instance="b"}', values: 0 1x3 0x7 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: [] }
    alert_rule_test:
      - alertname: QuietusContainerStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: a has containers that cannot be killed
              action: Find them with `quietus ps`. `quietus why ID` names each survivor and its remedy.

  - name: unwatched containers and quarantined GPUs alert only if they last
    interval: 1m
    input_series:
      - { series: 'quietus_unwatched_containers{instance="a"}', values: 1x20 }
      - { series: 'quietus_unwatched_containers{instance="b"}', values: 0x9 1x10 }
      - { series: 'quietus_gpus{instance="a",state="quarantined"}', values: 1x20 }
      - { series: 'quietus_gpus{instance="b",state="quarantined"}', values: 0x9 1x10 }
      - { series: 'quietus_gpus{instance="b",state="disabled"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="QuietusContainerUnwatched",instance="a"}', value: 1 }
          - { labels: '{alertname="QuietusGpuQuarantined",instance="a"}', value: 1 }

  - name: a container that stands still after an OOM kill alerts, and one that gets work again does not
    interval: 1m
    input_series:
      - { series: 'quietus_idle_after_oom_containers{instance="a"}', values: 0 1x14 }
      - { series: 'quietus_idle_after_oom_containers{instance="b"}', values: 0 1x6 0 1x6 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="QuietusContainerIdleAfterOom",instance="a"}', value: 1 }

  - name: counters alert when they rise, not when a reboot resets them, and the alerts end
    interval: 1m
    input_series:
      - { series: 'quietus_destroy_failures_total{instance="a",kind="container"}', values: 0x5 1 2 3x90 }
      - { series: 'quietus_destroy_failures_total{instance="b",kind="container"}', values: 0x5 1x90 }
      - { series: 'quietus_destroy_failures_total{instance="a",kind="orphan"}', values: 0x5 1x90 }
      - { series: 'quietus_destroy_failures_total{instance="b",kind="orphan"}', values: 4x5 0x90 }
      - { series: 'quietus_oom_kills_total{instance="a"}', values: 0x5 1x90 }
      - { series: 'quietus_oom_kills_total{instance="b"}', values: 9x5 0x90 }
      - { series: 'quietus_oom_warnings_total{instance="a"}', values: 0x5 6 12x90 }
      - { series: 'quietus_oom_warnings_total{instance="b"}', values: 0x5 2x90 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="QuietusTeardownsFailing",instance="a"}', value: 1 }
          - { labels: '{alertname="QuietusOrphanResisted",instance="a"}', value: 1 }
          - { labels: '{alertname="QuietusOomKills",instance="a"}', value: 1 }
          - { labels: '{alertname="QuietusOomWarningsRepeat",instance="a"}', value: 1 }
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: a metrics file that is no longer written alerts
    interval: 1m
    input_series:
      - { series: 'node_textfile_mtime_seconds{instance="a",file="/x/quietus.prom"}', values: 0x20 }
      - { series: 'node_textfile_mtime_seconds{instance="b",file="/x/quietus.prom"}', values: 0+60x20 }
      - { series: 'node_textfile_mtime_seconds{instance="b",file="/x/apt.prom"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="QuietusMetricsStale",instance="a"}', value: 1 }
