{{- if .Values.embedAdmissionController }}
{{- $values := .Values.admissionController }}
{{- $pod := dict "root" . "component" "yunikorn-admission-controller" "values" $values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: yunikorn-admission-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
spec:
  replicas: {{ $values.replicaCount }}
  {{- if $values.hostNetwork }}
  # The old pod holds the node's port, so it must go before the new one can start.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "yk-shim.selector" $pod | nindent 6 }}
  template:
    metadata:
      {{- include "yk-shim.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "yk-shim.podSpec" $pod | nindent 6 }}
      securityContext:
        {{- toYaml .Values.admissionPodSecurityContext | nindent 8 }}
      containers:
        - name: yunikorn-admission-controller
          {{- include "yk-shim.container" . | nindent 10 }}
          args: [webhook, "--listen=0.0.0.0:9089"]
          ports:
            - name: webhook-api
              containerPort: 9089
          # /health also fails for a bad configuration, which a restart would not mend.
          startupProbe:
            tcpSocket: {port: webhook-api}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            tcpSocket: {port: webhook-api}
          readinessProbe:
            httpGet: {path: /health, port: webhook-api, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Calls keep arriving until the Service has dropped this pod.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.admissionContainerSecurityContext | nindent 12 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # The server reads its key from a file; in memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: yunikorn-admission-controller-service
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
spec:
  type: {{ $values.service.type }}
  selector:
    {{- include "yk-shim.selector" $pod | nindent 4 }}
  ports:
    - name: https
      port: {{ $values.service.port }}
      targetPort: webhook-api
---
# The webhook fills this in. The chart states no data, so an upgrade or a sync leaves the CAs alone.
apiVersion: v1
kind: Secret
metadata:
  name: admission-controller-secrets
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
type: Opaque
{{- end }}
