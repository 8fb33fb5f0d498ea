apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "quietus.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "quietus.labels" . | nindent 4 }}
data:
  quietus.conf: | {{- include "quietus.conf" . | nindent 4 }}
