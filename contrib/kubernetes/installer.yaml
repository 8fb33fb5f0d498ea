# Installs quietus on each node with the label quietus=enabled, and adds it to containerd's config.
# Build the image from the Containerfile beside this file, and put its name in both places below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: quietus-installer
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quietus-installer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quietus-installer
    spec:
      nodeSelector:
        quietus: enabled
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      # The installer reaches the node's files through its process 1.
      hostPID: true
      hostNetwork: true
      initContainers:
        - name: install
          image: localhost/quietus-installer:latest
          imagePullPolicy: IfNotPresent
          command: [/bin/sh, /install-on-node]
          # Options for `quietus setup containerd`, such as --default or --undo.
          args: []
          securityContext:
            privileged: true
      containers:
        - name: idle
          image: localhost/quietus-installer:latest
          imagePullPolicy: IfNotPresent
          command: [/bin/sh, -c, 'trap "exit 0" TERM; sleep 2147483647 & wait']
          resources:
            requests: { cpu: 1m, memory: 4Mi }
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
