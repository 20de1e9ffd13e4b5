# Chart values with two queues: helm install yk-shim charts/yk-shim -f examples/values.yaml
yunikornDefaults:
  queues.yaml: |
    partitions:
      - name: default
        placementrules:
          # The queue that the pod names, else one for its namespace.
          - name: provided
          - {name: tag, value: namespace, create: true}
        queues:
          - name: root
            submitacl: "*"
            queues:
              - name: batch
              - name: adhoc
                resources:
                  max: {vcore: 8, memory: 32Gi}
