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
        port: {{ .Values.admissionController.service.port }}
        path: /mutate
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
        port: {{ .Values.admissionController.service.port }}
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
  - name: admission-webhook.yunikorn.validate-conf
    admissionReviewVersions: [v1]
    sideEffects: None
    # A webhook that is down must not block the change that would mend it.
    failurePolicy: Ignore
    clientConfig:
      service:
        name: yunikorn-admission-controller-service
        namespace: {{ .Release.Namespace | quote }}
        port: {{ .Values.admissionController.service.port }}
        path: /validate-conf
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    matchConditions:
      - name: our-config-maps
        expression: "(object != null ? object : oldObject).metadata.name in ['yunikorn-defaults', 'yunikorn-configs']"
    rules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
{{- end }}
