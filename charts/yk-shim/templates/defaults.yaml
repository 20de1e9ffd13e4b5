{{- /* The policy is here and not in the pods' arguments, so that an upgrade changes it with no restart. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: yunikorn-defaults
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
data:
  metadataPolicy.version: {{ include "yk-shim.policyVersion" . | quote }}
  metadataPolicy.mode: {{ .Values.metadataPolicy.mode | default "" | quote }}
  metadataPolicy.ignoreLegacyQueue: {{ .Values.metadataPolicy.ignoreLegacyQueue | default false | quote }}
  {{- if include "yk-shim.flink" . }}
  flink.enabled: "true"
  {{- end }}
  {{- range $key, $value := include "yk-shim.defaults" . | fromJson }}
  {{- if or (hasPrefix "metadataPolicy." $key) (eq $key "flink.enabled") }}
    {{- fail (printf "yunikornDefaults has the entry %s; set the value %s instead" $key $key) }}
  {{- end }}
  {{- if and (or (kindIs "map" $value) (kindIs "slice" $value)) (not (hasSuffix ".yaml" $key)) }}
    {{- fail (printf `yunikornDefaults.%s must be text; with --set, escape the dots of a key, as in 'yunikornDefaults.log\.level=DEBUG'` $key) }}
  {{- end }}
  {{- if not (kindIs "invalid" $value) }}
  {{ $key | quote }}: {{ include "yk-shim.text" $value | toJson }}
  {{- end }}
  {{- end }}
