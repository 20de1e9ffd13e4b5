apiVersion: v1
kind: Node
metadata: {name: node-3}
status: {allocatable: {cpu: 6, memory: 24Gi}}
