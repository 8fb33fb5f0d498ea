{{- $metrics := .Values.metrics }}
{{- $labels := include "quietus.labels" . | fromYaml }}
{{- if $metrics.podMonitor.enabled }}
{{- if not (and $metrics.enabled $metrics.exporter.enabled) }}
{{- fail "metrics.podMonitor needs metrics.enabled and metrics.exporter.enabled" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "quietus.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict $labels $metrics.podMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "quietus.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The alerts and the dashboard name the instance.
      relabelings:
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
{{- end }}
{{- if $metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "quietus.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict $labels $metrics.alerts.labels | toJson }}
spec:
  {{- .Files.Get "files/alerts.yml"
    | replace "`quietus " "`kubectl quietus --node={{ $labels.instance }} "
    | replace "Run `systemctl status quietus-metrics`." "Read the log of that node's quietus pod."
    | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "quietus.name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict $labels $metrics.dashboard.labels | toJson }}
data:
  quietus.json: {{ .Files.Get "files/grafana-dashboard.json" | toJson }}
{{- end }}
