{{- if and .Values.ingress.enabled .Values.enableWebService }}
{{- $ingress := .Values.ingress -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: yunikorn-ingress
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $ingress.hosts | default nil | required "ingress.enabled needs ingress.hosts, such as [{host: yunikorn.example.com}]" }}
    - http:
        paths:
          {{- range .paths | default (list "/") }}
          - path: {{ quote . }}
            pathType: {{ $ingress.pathType }}
            backend:
              service:
                name: yunikorn-service
                port:
                  number: {{ $.Values.service.portWeb }}
          {{- end }}
      {{- with .host }}
      host: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
