# Three workers that start together, or fail together after five minutes.
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completions: 3
  parallelism: 3
  backoffLimit: 0
  template:
    metadata:
      labels:
        yunikorn.apache.org/app-id: training
      annotations:
        yunikorn.apache.org/task-group-name: workers
        yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Hard placeholderTimeoutInSeconds=300
        yunikorn.apache.org/task-groups: |
          [{
            "name": "workers",
            "minMember": 3,
            "minResource": {"cpu": "1", "memory": "512Mi"}
          }]
    spec:
      schedulerName: yunikorn
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "30"]
          resources:
            requests: {cpu: 1, memory: 512Mi}
