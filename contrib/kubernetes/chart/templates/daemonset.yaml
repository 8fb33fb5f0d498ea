{{- $metrics := .Values.metrics }}
{{- $exports := and $metrics.enabled $metrics.exporter.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "quietus.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "quietus.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "quietus.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels: {{- merge (include "quietus.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ include "quietus.conf" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: quietus
        {{- if $exports }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ $metrics.exporter.port | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostPID: true
      # Only the exporter needs an address. Without one, the plugin starts before the node's network plugin.
      hostNetwork: {{ not $exports }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- if .Values.shim.enabled }}
      initContainers:
        - name: shim
          {{- include "quietus.onNode" . | nindent 10 }}
          args:
            - sh
            - -ec
            - |
              # The mark is made first and removed last, so that an interrupted run still restarts containerd.
              plan=$(quietus setup containerd --dry-run --json)
              case $plan in *'"changed": true'*) touch /run/quietus-installer.restart ;; esac
              quietus setup containerd
              if [ -e /run/quietus-installer.restart ]; then
                {{- .Values.shim.restartCommand | nindent 16 }}
                rm /run/quietus-installer.restart
              fi
      {{- end }}
      containers:
        - name: quietus
          {{- include "quietus.onNode" . | nindent 10 }}
          args:
            - quietus-nri
            - --socket={{ .Values.nri.socket }}
            - --skip-runtimes={{ join "," .Values.nri.skipRuntimes }}
            {{- if $metrics.enabled }}
            - --metrics={{ $metrics.textfileDirectory }}/quietus.prom
            {{- end }}
          readinessProbe:
            exec:
              command: [quietus-nri, --check]
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 1
        {{- if $exports }}
        - name: exporter
          image: {{ include "quietus.exporterImage" $metrics.exporter.image | quote }}
          args:
            - --web.listen-address=:{{ $metrics.exporter.port }}
            - --web.disable-exporter-metrics
            - --collector.disable-defaults
            - --collector.textfile
            - --collector.textfile.directory=/metrics
          ports:
            - { name: metrics, containerPort: {{ $metrics.exporter.port }} }
          resources: {{- toYaml $metrics.exporter.resources | nindent 12 }}
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: metrics, mountPath: /metrics, readOnly: true }
        {{- end }}
      volumes:
        - name: settings
          configMap: { name: {{ include "quietus.name" . }} }
        {{- if $exports }}
        - name: metrics
          hostPath: { path: {{ $metrics.textfileDirectory | quote }}, type: DirectoryOrCreate }
        {{- end }}
