# All that yk-shim check --live needs. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yk-shim-check
rules:
  - apiGroups: [""]
    resources: [namespaces, pods, replicationcontrollers]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [yunikorn-defaults, yunikorn-configs]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
