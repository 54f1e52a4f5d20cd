apiVersion: orchestration.aibrix.ai/v1alpha1
kind: RayClusterFleet
metadata:
  name: stand-in
spec:
  replicas: 2
  selector:
    matchLabels:
      app: stand-in
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  serving:
    labels:
      model.aibrix.ai/name: stand-in
    metricsPort: 8000
    drainSeconds: 120
    stallSeconds: 120
  template:
    metadata:
      labels:
        app: stand-in
    spec:
      rayVersion: 2.58.2
      headGroupSpec:
        rayStartParams:
          num-cpus: "2"
          object-store-memory: "100000000"
          include-dashboard: "false"
        template:
          metadata:
            labels:
              # So that the Service also works without `serving`, which otherwise controls this label.
              model.aibrix.ai/name: stand-in
            annotations:
              # The command below starts Ray itself.
              ray.io/overwrite-container-cmd: "true"
          spec:
            # On SIGTERM the server only hangs, as vLLM does. `serving` drains it before that.
            terminationGracePeriodSeconds: 5
            containers:
              - name: ray
                image: rayproject/ray:2.58.2
                command: [/bin/bash, -c]
                args:
                  - |
                    set -e
                    eval "${KUBERAY_GEN_RAY_START_CMD/ --block/}"
                    exec python /app/server.py
                env:
                  # Any change to the template rolls the fleet. hack/demo changes this.
                  - name: APP_VERSION
                    value: v1
                resources:
                  requests: {cpu: 200m, memory: 512Mi}
                  limits: {memory: 2Gi}
                volumeMounts:
                  - {name: app, mountPath: /app}
            volumes:
              - {name: app, configMap: {name: stand-in}}
      workerGroupSpecs:
        - groupName: workers
          replicas: 1
          minReplicas: 1
          maxReplicas: 1
          rayStartParams:
            num-cpus: "2"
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
                    requests: {cpu: 200m, memory: 256Mi}
                    limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: stand-in
spec:
  selector:
    model.aibrix.ai/name: stand-in
  ports:
    - {name: http, port: 8000}
