# Pods opt in with `runtimeClassName: quietus`, and are then placed on the nodes that the installer covers.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: quietus
handler: quietus
scheduling:
  nodeSelector:
    quietus: enabled
