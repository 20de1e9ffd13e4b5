# Uses every key of the document.
partitions:
  - name: default
    nodesortpolicy:
      type: binpacking
      resourceweights:
        vcore: 2.5
        memory: 1
    preemption:
      enabled: false
      quotapreemptionenabled: false
    usergroupresolver:
      type: ""
    placementrules:
      - name: provided
        filter:
          type: deny
          users: ["^guest-"]
          groups: [interns, visitors]
      - name: tag
        value: namespace
        create: true
        parent:
          name: fixed
          value: root.teams
    limits:
      - limit: each user
        users: ["*"]
        maxapplications: 20
    queues:
      - name: root
        adminacl: " ops"
        properties:
          application.sort.policy: fair
        queues:
          - name: Batch
            submitacl: ana,raj analysts
            maxapplications: 10
            resources:
              guaranteed:
                vcore: 1500m
                memory: 4Gi
              max:
                vcore: 8
                memory: 32Gi
                nvidia.com/gpu: 0
            properties:
              priority.offset: "-5"
            limits:
              - groups: [analysts]
                maxresources:
                  vcore: 4
          - name: teams
            parent: true
            submitacl: "*"
            childtemplate:
              maxapplications: 5
              properties:
                application.sort.priority: disabled
              resources:
                max:
                  memory: 8Gi
checksum: 0A1B
