apiVersion: v1
kind: Node
metadata: {name: node-3}
status: {allocatable: {cpu: 8, memory: 32Gi}}
