# States its application and its queue once each. It is bound in root.batch.
apiVersion: v1
kind: Pod
metadata:
  name: consistent
  labels:
    yunikorn.apache.org/app-id: nightly-report
    yunikorn.apache.org/queue: root.batch
spec:
  schedulerName: yunikorn
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "30"]
      resources:
        requests: {cpu: 100m, memory: 64Mi}
