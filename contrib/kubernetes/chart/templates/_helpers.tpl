{{- define "quietus.name" -}}
{{ contains "quietus" .Release.Name | ternary .Release.Name (printf "%s-quietus" .Release.Name) }}
{{- end }}

{{- define "quietus.selector" -}}
app.kubernetes.io/name: quietus
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quietus.labels" -}}
{{ include "quietus.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* YAML reads a bare `off` as false, so that is what false must become again. A number needs all its digits. */}}
{{- define "quietus.value" -}}
{{ if kindIs "bool" . }}{{ ternary "on" "off" . }}{{ else if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{- define "quietus.conf" -}}
# Written from the Helm chart's `settings` whenever the plugin starts.
{{- range $key, $value := .Values.settings }}
{{- if not (kindIs "slice" $value) }}
{{ $key }} = {{ include "quietus.value" $value }}
{{- else if eq $key "container_settings" }}
{{ $key }} = {{ join " " $value | default "none" }}
{{- else }}
{{- range $value }}
{{ $key }} = {{ include "quietus.value" . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* From 1.34, CRI-O refuses a name without a host if it has several registries to search. No pod would get ready. */}}
{{- define "quietus.exporterImage" -}}
{{- if not (regexMatch "^(localhost|[^/]*[.:][^/]*)/" .) }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- $engine := .status.nodeInfo.containerRuntimeVersion }}
{{- if and (hasPrefix "cri-o://" $engine) (semverCompare ">=1.34-0" (regexFind "[0-9]+[.][0-9]+" $engine | default "0")) }}
{{- fail (printf "node %s runs %s, which can refuse a short image name: set metrics.exporter.image to REGISTRY/%s" .metadata.name $engine $) }}
{{- end }}
{{- end }}
{{- end }}
{{- . }}
{{- end }}

{{- /* A container that installs quietus and then runs its `args` on the node, as does whatever is exec'd in it. */}}
{{- define "quietus.onNode" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | include "quietus.value" }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/bin/quietus-nri, "--install={{ .Values.hostDirectory }}", --]
env:
  - name: PATH
    value: "{{ .Values.hostDirectory }}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
securityContext:
  privileged: true
  runAsUser: 0
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - { name: settings, mountPath: /etc/quietus, readOnly: true }
{{- end }}
