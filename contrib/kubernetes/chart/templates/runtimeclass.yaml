{{- if .Values.shim.enabled }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: quietus
  labels: {{- include "quietus.labels" . | nindent 4 }}
handler: quietus
scheduling:
  nodeSelector: {{ toJson .Values.nodeSelector }}
{{- end }}
