# What `kubectl yk` needs. It is bound to nobody, since the scheduler's API shows the pods of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yunikorn-api-reader
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
rules:
  # To find the scheduler's namespace.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [yunikorn-service]
    verbs: [list]
  # RBAC takes the port to be part of the name.
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["yunikorn-service:yunikorn-core"]
    verbs: [get]
