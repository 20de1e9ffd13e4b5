{{- $pod := dict "root" . "component" "yunikorn-scheduler" "values" .Values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: yunikorn-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
spec:
  # There is no leader election, so two schedulers must never run at once.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "yk-shim.selector" $pod | nindent 6 }}
  template:
    metadata:
      {{- include "yk-shim.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "yk-shim.podSpec" $pod | nindent 6 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: yunikorn-scheduler-k8s
          {{- include "yk-shim.container" . | nindent 10 }}
          args: [scheduler, "--listen=0.0.0.0:9080"]
          ports:
            - name: http1
              containerPort: 9080
          startupProbe:
            httpGet: {path: /healthz, port: http1}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http1}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http1}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.schedulerSecurityContext | nindent 12 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # The HTTP server buffers large replies in files, and the root file system is read-only.
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: yunikorn-service
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "yk-shim.selector" $pod | nindent 4 }}
  ports:
    - name: yunikorn-core
      port: {{ .Values.service.port }}
      targetPort: http1
    {{- if and .Values.enableWebService (eq (int .Values.service.port) (int .Values.service.portWeb)) }}
      {{- fail "service.port and service.portWeb are equal; change one, or set enableWebService=false" }}
    {{- else if .Values.enableWebService }}
    # YuniKorn's web container had this port. The scheduler serves both.
    - name: yunikorn-service
      port: {{ .Values.service.portWeb }}
      targetPort: http1
    {{- end }}
