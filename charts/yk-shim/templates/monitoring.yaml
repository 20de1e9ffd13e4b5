{{- if .Values.prometheusRule.enabled }}
{{- $groups := (.Files.Get "monitoring/scheduler-alerts.yaml" | fromYaml).groups }}
{{- if .Values.embedAdmissionController }}
  {{- $groups = concat $groups (.Files.Get "monitoring/webhook-alerts.yaml" | fromYaml).groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: yunikorn
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Prometheus is often set to select on `release`, so the given labels win. */}}
    {{- merge (dict) (.Values.prometheusRule.labels | default dict) (include "yk-shim.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yunikorn-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.Values.grafanaDashboard.labels | default dict) (dict "grafana_dashboard" "1") (include "yk-shim.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  yk-shim.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
