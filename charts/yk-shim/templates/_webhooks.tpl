{{/*
The two webhook configurations. They have no caBundle: the webhook or cert-manager writes it, which keeps rendering
deterministic. They state every field that has a default, so that the webhook can compare them with what is stored.
*/}}

{{- define "yk-shim.mutations" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: yunikorn-admission-controller-mutations
  {{- include "yk-shim.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- include "yk-shim.podWebhooks" (dict "root" . "name" "mutate-pods" "path" "/mutate") | nindent 2 }}
{{- end }}

{{- define "yk-shim.validations" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: yunikorn-admission-controller-validations
  {{- include "yk-shim.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- include "yk-shim.podWebhooks" (dict "root" . "name" "validate-metadata" "path" "/validate") | nindent 2 }}
  - name: admission-webhook.yunikorn.validate-conf
    {{- include "yk-shim.call" (dict "root" . "path" "/validate-conf") | nindent 4 }}
    # A webhook that is down must not block the change that would mend it.
    failurePolicy: Ignore
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    matchConditions:
      # The request has no name when a whole collection is deleted.
      - name: our-config-maps
        expression: "(object != null ? object : oldObject).metadata.name in ['yunikorn-defaults', 'yunikorn-configs']"
    rules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        scope: Namespaced
{{- end }}

{{- define "yk-shim.configurationMetadata" -}}
labels:
  {{- include "yk-shim.labels" . | nindent 2 }}
annotations:
  # Otherwise AKS edits the namespace selectors, and each repair is undone.
  admissions.enforcer/disabled: "true"
  {{- if .Values.admissionController.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/yunikorn-admission-controller
  {{- end }}
{{- end }}

{{/* Takes root and path. */}}
{{- define "yk-shim.call" -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
timeoutSeconds: 10
objectSelector: {}
{{- if eq .path "/mutate" }}
reinvocationPolicy: Never
{{- end }}
clientConfig:
  service:
    name: yunikorn-admission-controller-service
    namespace: {{ .root.Release.Namespace | quote }}
    port: {{ .root.Values.admissionController.service.port }}
    path: {{ .path }}
{{- end }}

{{/*
Takes root, name and path. Under Fail, what the webhook itself needs in order to start goes to a second entry that
fails open. Leaving it out instead would also skip its review while the webhook is up.
*/}}
{{- define "yk-shim.podWebhooks" -}}
{{- $values := .root.Values.admissionController }}
{{- if eq $values.failurePolicy "Fail" }}
{{- $ownObject := printf "request.namespace == '%s' && object.metadata.?labels.?app.orValue('') == 'yunikorn'" .root.Release.Namespace }}
{{- $essential := printf "request.namespace in %s || (%s)" ($values.failOpenNamespaces | default list | toJson) $ownObject }}
{{- include "yk-shim.podWebhook" (merge (dict "policy" "Fail" "only" (printf "!(%s)" $essential)) .) }}
{{ include "yk-shim.podWebhook" (merge (dict "policy" "Ignore" "only" $essential "name" (printf "%s-fail-open" .name)) .) }}
{{- else }}
{{- include "yk-shim.podWebhook" (merge (dict "policy" "Ignore") .) }}
{{- end }}
{{- end }}

{{/* Takes root, name, path, policy and, optionally, the condition `only`. */}}
{{- define "yk-shim.podWebhook" -}}
- name: admission-webhook.yunikorn.{{ .name }}
  {{- include "yk-shim.call" . | nindent 2 }}
  failurePolicy: {{ .policy }}
  # The namespace filters are live settings, and user.info is checked in every namespace.
  namespaceSelector: {}
  matchConditions:
    - name: created-or-changed-for-us
      expression: {{ regexReplaceAll `\s+` (include "yk-shim.concernsUs" .) " " | quote }}
    {{- with .only }}
    - name: failure-policy-applies
      expression: {{ quote . }}
    {{- end }}
  rules:
    - operations: [CREATE, UPDATE]
      apiGroups: [""]
      apiVersions: [v1]
      resources: [pods, replicationcontrollers]
      scope: Namespaced
    - operations: [CREATE, UPDATE]
      apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments, replicasets, statefulsets, daemonsets]
      scope: Namespaced
    - operations: [CREATE, UPDATE]
      apiGroups: [batch]
      apiVersions: [v1]
      resources: [jobs, cronjobs]
      scope: Namespaced
{{- end }}

{{/*
CEL: a creation, a change to a workload's pod template, or a change to one of our keys on a pod. A pod with very many
keys is sent unread: going through them could pass CEL's cost limit, and under Ignore that error would skip the review.
*/}}
{{- define "yk-shim.concernsUs" -}}
request.operation != 'UPDATE' || (
  request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template != oldObject.spec.jobTemplate.spec.template :
  request.kind.kind != 'Pod' ? object.spec.?template != oldObject.spec.?template :
  [
    [object.metadata.?labels.orValue({}), oldObject.metadata.?labels.orValue({})],
    [object.metadata.?annotations.orValue({}), oldObject.metadata.?annotations.orValue({})]
  ].exists(pair, pair.exists(entries, size(entries) > 500 || entries.exists(key,
    (key.contains('yunikorn.apache.org/') || key.startsWith('yk-shim/') ||
      key in ['applicationId', 'spark-app-selector', 'queue', 'app', 'placeholder', 'kubernetes.io/config.mirror'])
    && !(key in pair[0] && key in pair[1] && pair[0][key] == pair[1][key])
  )))
)
{{- end }}
