# Two Ray clusters, each a head and one worker. The requests are small enough that a third cluster
# fits on a 2-CPU node during a rolling update; raise them for real work.
apiVersion: orchestration.aibrix.ai/v1alpha1
kind: RayClusterFleet
metadata:
  name: cpu-fleet
spec:
  replicas: 2
  selector:
    matchLabels:
      app: cpu-fleet
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app: cpu-fleet
    spec:
      rayVersion: 2.58.2
      headGroupSpec:
        rayStartParams:
          num-cpus: "1"
          object-store-memory: "100000000"
          # The dashboard more than doubles the head's memory. `ray job submit` needs it.
          include-dashboard: "false"
        template:
          spec:
            containers:
              - name: ray
                image: rayproject/ray:2.58.2
                env:
                  # Any change to the template rolls the fleet.
                  - name: APP_VERSION
                    value: v1
                resources:
                  requests:
                    cpu: 200m
                    memory: 512Mi
                  limits:
                    memory: 2Gi
      workerGroupSpecs:
        - groupName: workers
          replicas: 1
          minReplicas: 1
          maxReplicas: 1
          rayStartParams:
            num-cpus: "1"
            object-store-memory: "100000000"
          template:
            spec:
              containers:
                - name: ray
                  image: rayproject/ray:2.58.2
                  env:
                    - name: APP_VERSION
                      value: v1
                  resources:
                    requests:
                      cpu: 200m
                      memory: 256Mi
                    limits:
                      memory: 1Gi
