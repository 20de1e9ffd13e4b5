{{- /* Hooks and a kept ConfigMap: these outlive `helm uninstall`. */}}
{{- range list "yunikorn-admin" "yunikorn-admission-controller" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ . }}
  annotations: {helm.sh/hook: pre-install}
{{- end }}
{{- range list
  (list "ClusterRole" "yunikorn-scheduler" "yunikorn-rbac")
  (list "ClusterRole" "yunikorn-admission-controller-cluster-role" "yunikorn-admission-controller-cluster-rbac")
  (list "Role" "yunikorn-scheduler" "yunikorn-rbac")
  (list "Role" "yunikorn-admission-controller-role" "yunikorn-admission-controller-rbac")
  (list "ClusterRole" "system:kube-scheduler" "yunikorn-rbac-kube-scheduler")
  (list "ClusterRole" "system:volume-scheduler" "yunikorn-rbac-volume-scheduler")
}}
{{- if not (hasPrefix "system:" (index . 1)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ first . }}
metadata:
  name: {{ index . 1 }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ first . }}Binding
metadata:
  name: {{ last . }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "1"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ first . }}, name: {{ index . 1 | quote }}}
subjects:
  - {kind: ServiceAccount, name: yunikorn-admin, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yunikorn-defaults
  labels: {app: yunikorn, release: {{ .Release.Name }}}
  annotations: {helm.sh/resource-policy: keep}
data: {{ toJson .Values.yunikornDefaults }}
---
apiVersion: v1
kind: Service
metadata:
  name: yunikorn-service
spec:
  ports:
    - {name: yunikorn-core, port: 9080}
