{{- /* There is no caBundle here: the webhook writes it, which keeps rendering deterministic. */ -}}
{{- if .Values.embedAdmissionController -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: yunikorn-admission-controller-mutations
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
webhooks:
  - name: admission-webhook.yunikorn.mutate-pods
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        name: yunikorn-admission-controller-service
        namespace: {{ .Release.Namespace | quote }}
        path: /mutate
    rules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: yunikorn-admission-controller-validations
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
webhooks:
  - name: admission-webhook.yunikorn.validate-metadata
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        name: yunikorn-admission-controller-service
        namespace: {{ .Release.Namespace | quote }}
        path: /validate
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, replicasets, statefulsets, daemonsets]
      - operations: [CREATE, UPDATE]
        apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
{{- end }}
