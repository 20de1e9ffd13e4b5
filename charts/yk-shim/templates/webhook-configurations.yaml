{{- if .Values.embedAdmissionController -}}
{{ include "yk-shim.mutations" . }}
---
{{ include "yk-shim.validations" . }}
{{- end }}
