# For nodes that have the package and `quietus setup containerd`. The chart makes its own RuntimeClass.
# Pods opt in with `runtimeClassName: quietus`, and are then placed on the nodes with the label below.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: quietus
handler: quietus
scheduling:
  nodeSelector:
    quietus: enabled
