# On a full cluster, this pod takes the room of a TaskManager.
apiVersion: v1
kind: Pod
metadata:
  name: urgent
  labels:
    yunikorn.apache.org/app-id: urgent
    yunikorn.apache.org/queue: root.urgent
spec:
  containers:
    - name: main
      image: busybox
      command: [sleep, "600"]
      resources:
        requests: {cpu: "1"}
