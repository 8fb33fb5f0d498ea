image:
  # `make image` builds it. Push it to a registry that your nodes can reach.
  repository: localhost/quietus
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where the programs and their settings go on each node. It must be writable, and not mounted noexec.
hostDirectory: /opt/quietus

# The lines of quietus.conf, such as `oom_signal: SIGUSR1`. They apply to containers that start afterwards.
settings: {}

nri:
  socket: /var/run/nri/nri.sock
  # A pod whose runtime handler contains one of these words is left alone.
  skipRuntimes: [kata, runsc, gvisor, krun, firecracker, untrusted]

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
podLabels: {}
podAnnotations: {}
# How many nodes are upgraded at once.
maxUnavailable: 10%
# For the plugin and what `kubectl exec` runs beside it. Watchers are the node's, and do not count.
resources:
  requests: { cpu: 5m, memory: 16Mi }
  limits: { memory: 128Mi }

metrics:
  # Writes quietus.prom to textfileDirectory on each node.
  enabled: false
  textfileDirectory: /run/quietus-metrics
  # Serves that file from each pod. Turn it off if the node's own node_exporter reads the directory.
  exporter:
    enabled: true
    # For CRI-O 1.34 and later, put a registry's host in front. Without a host, Helm needs the right to list
    # nodes, to check for such a CRI-O. `helm template` cannot check.
    image: prom/node-exporter:v1.9.1
    port: 9100
    resources:
      requests: { cpu: 5m, memory: 16Mi }
      limits: { memory: 64Mi }
  # These two need the Prometheus Operator. The labels are those that your Prometheus selects by.
  podMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: { grafana_dashboard: "1" }

# Also adds the shim to containerd's config, for pods with `runtimeClassName: quietus`. That takes a restart.
shim:
  enabled: false
  restartCommand: systemctl restart containerd
