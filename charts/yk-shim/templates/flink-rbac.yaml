{{- if include "yk-shim.flink" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yunikorn-flink
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
rules:
  # Only to read: a write to an operator's resource can redeploy the job.
  - apiGroups: [flink.apache.org]
    resources: [flinkdeployments]
    verbs: [list, watch]
  - apiGroups: [flinkoperator.k8s.io]
    resources: [flinkclusters]
    verbs: [list, watch]
  - apiGroups: [flink.k8s.io]
    resources: [flinkapplications]
    verbs: [list, watch]
  # Without an operator, a JobManager's Deployment owns the FlinkWorkload.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [scheduling.yk-shim.dev]
    resources: [flinkworkloads]
    verbs: [list, watch, create]
  - apiGroups: [scheduling.yk-shim.dev]
    resources: [flinkworkloads/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yunikorn-flink
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: yunikorn-flink
subjects:
  - kind: ServiceAccount
    name: {{ .Values.serviceAccount | quote }}
    namespace: {{ .Release.Namespace | quote }}
---
# Whoever may view or edit a namespace may do the same to its FlinkWorkloads, but not to their status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yunikorn-flink-view
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [scheduling.yk-shim.dev]
    resources: [flinkworkloads]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yunikorn-flink-edit
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [scheduling.yk-shim.dev]
    resources: [flinkworkloads]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
