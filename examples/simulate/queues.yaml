# The shop may now use 6 cores, and is promised them.
partitions:
  - name: default
    placementrules: [{name: tag, value: namespace}]
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: batch
          - name: shop
            resources: {max: {vcore: 6}, guaranteed: {vcore: 6}}
