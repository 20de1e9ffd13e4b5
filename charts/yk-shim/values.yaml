# Values that Apache YuniKorn's chart also has keep its names.

# What happens to a pod whose labels and annotations disagree on its application id or queue.
# Both processes follow a change without a restart.
metadataPolicy:
  # 1.6 warns; 1.7 and later reject. Keep the quotes: YAML reads a bare 1.10 as 1.1.
  version: "1.7"
  # warn or reject overrides the version.
  mode: ""
  # Do not read the `queue` label, for clusters where it means something else.
  ignoreLegacyQueue: false

# Entries of the ConfigMap yunikorn-defaults: settings, and the queues under `queues.yaml`.
yunikornDefaults: {}

# One image holds the scheduler and the webhook.
image:
  repository: yk-shim
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

# The scheduler.
serviceAccount: yunikorn-admin
service:
  type: ClusterIP
  port: 9080
resources:
  requests:
    cpu: 200m
    memory: 1Gi
  limits:
    memory: 2Gi
hostNetwork: false
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
schedulerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# The webhook. Without it, pods must name the scheduler `yunikorn` themselves.
embedAdmissionController: true
admissionController:
  replicaCount: 1
  serviceAccount: yunikorn-admission-controller
  service:
    type: ClusterIP
    port: 443
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 500Mi
  # true where the API server cannot reach pod addresses.
  hostNetwork: false
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
admissionPodSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
admissionContainerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
