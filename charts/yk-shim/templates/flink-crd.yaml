{{- /* Not in crds/, which Helm would install for everyone and never upgrade. */}}
{{- if include "yk-shim.flink" . }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flinkworkloads.scheduling.yk-shim.dev
  labels:
    {{- include "yk-shim.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every user's FlinkWorkload, and the savepoint paths with them.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: scheduling.yk-shim.dev
  scope: Namespaced
  names:
    kind: FlinkWorkload
    plural: flinkworkloads
    singular: flinkworkload
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Queue, type: string, jsonPath: .status.queue}
        - {name: State, type: string, jsonPath: .status.job.state}
        - {name: Health, type: string, jsonPath: .status.health.state}
        - {name: Waiting, type: string, jsonPath: .status.waiting.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Job, type: string, jsonPath: .status.job.id, priority: 1}
        - {name: Savepoint, type: string, jsonPath: .status.savepointPath, priority: 1}
      schema:
        openAPIV3Schema:
          {{- .Files.Get "schemas/flinkworkload.yaml" | nindent 10 }}
{{- end }}
