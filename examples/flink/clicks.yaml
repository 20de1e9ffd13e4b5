# Optional: without it the scheduler makes one with an empty spec. It has the name of the cluster.
apiVersion: scheduling.yk-shim.dev/v1alpha1
kind: FlinkWorkload
metadata:
  name: clicks
spec:
  onPreempt: Savepoint
  savepointDir: s3://flink/savepoints
  snapshotTimeoutSeconds: 90
---
# For the Apache operator. The queue is all that it says to the scheduler.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: clicks
spec:
  image: flink:1.20
  flinkVersion: v1_20
  serviceAccount: flink
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "2"
    execution.checkpointing.interval: 5min
    execution.checkpointing.dir: s3://flink/checkpoints
  podTemplate:
    metadata:
      labels:
        yunikorn.apache.org/queue: root.streaming
  jobManager:
    resource: {cpu: 1, memory: 1024m}
  taskManager:
    resource: {cpu: 1, memory: 1024m}
  job:
    jarURI: local:///opt/flink/examples/streaming/StateMachineExample.jar
    parallelism: 4
