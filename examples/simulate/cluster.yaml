# Two nodes. Batch pods run on both, and a web service is held at its queue's max.
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-configs, namespace: yunikorn}
data:
  queues.yaml: |
    partitions:
      - name: default
        placementrules: [{name: tag, value: namespace}]
        queues:
          - name: root
            submitacl: "*"
            queues:
              - name: batch
              - name: shop
                resources: {max: {vcore: 2}}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
status: {allocatable: {cpu: 6, memory: 24Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: node-2}
status: {allocatable: {cpu: 6, memory: 24Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 8
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: nginx, resources: {requests: {cpu: 1, memory: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: render-1, namespace: batch}
spec:
  nodeName: node-1
  containers:
    - {name: render, image: busybox, resources: {limits: {cpu: 4, memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: render-2, namespace: batch}
spec:
  nodeName: node-2
  containers:
    - {name: render, image: busybox, resources: {limits: {cpu: 4, memory: 8Gi}}}
