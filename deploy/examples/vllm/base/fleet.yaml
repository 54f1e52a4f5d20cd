# One model, split between a Ray head and a Ray worker. An overlay gives the image, the sizes and the model.
apiVersion: orchestration.aibrix.ai/v1alpha1
kind: RayClusterFleet
metadata:
  name: vllm
  labels:
    # AIBrix's router sends requests for this model to the Service of the same name, at this port.
    model.aibrix.ai/name: model
    model.aibrix.ai/port: "8000"
spec:
  replicas: 1
  selector:
    matchLabels:
      app: vllm
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  serving:
    # A head has this label only while its cluster can answer. The Service selects it.
    labels:
      model.aibrix.ai/name: model
    metricsPort: 8000
    stallSeconds: 300
    # An idle vLLM reports itself healthy even if its worker has died, so it is asked for a token.
    tokenCheck: {}
  rollout:
    # A rollout needs room for a second cluster. With none, use ReplaceInPlace, and accept a gap.
    whenNoCapacity: Wait
    onFailure: Rollback
  disruption:
    # When a node is drained, a new cluster starts first, and the old one then finishes its requests.
    policy: ReplaceFirst
  repair:
    # vLLM does not survive the loss of a Ray node, even one that comes back.
    onPodRestart: Replace
  template:
    metadata:
      labels:
        app: vllm
    spec:
      headGroupSpec:
        rayStartParams:
          # vLLM does not use Ray's dashboard.
          include-dashboard: "false"
        template:
          metadata:
            labels:
              # Pods do not inherit the cluster's labels. `kubectl logs -l` and AIBrix's PodAutoscaler select this.
              app: vllm
            annotations:
              # The command below starts Ray itself.
              ray.io/overwrite-container-cmd: "true"
          spec:
            # A Service called vllm would otherwise set VLLM_PORT, which vLLM reads as a setting of its own.
            enableServiceLinks: false
            containers:
              - name: ray
                image: vllm
                # The variable holds this node's `ray start` command. vLLM then waits for the worker to join.
                command:
                  - /bin/bash
                  - -ec
                  - |
                    eval "${KUBERAY_GEN_RAY_START_CMD/ --block/}"
                    exec vllm serve "$@" --port=8000 --pipeline-parallel-size=2 --distributed-executor-backend=ray
                  - bash # the script's $0, so that `args` become its "$@"
                # These follow `vllm serve`: the model, and then any flags.
                args: []
                ports:
                  - {name: gcs-server, containerPort: 6379}
                  - {name: serve, containerPort: 8000}
                # Allows four hours to download and load the model.
                # The rollout's deadline does not run meanwhile.
                startupProbe:
                  httpGet: {path: /health, port: serve}
                  periodSeconds: 5
                  timeoutSeconds: 5
                  failureThreshold: 2880
                readinessProbe:
                  httpGet: {path: /health, port: serve}
                  timeoutSeconds: 5
                livenessProbe:
                  httpGet: {path: /health, port: serve}
                  timeoutSeconds: 5
                  failureThreshold: 6
                # When vLLM fails, the end of its log appears in the fleet's conditions.
                terminationMessagePolicy: FallbackToLogsOnError
                volumeMounts:
                  - {name: models, mountPath: /root/.cache/huggingface}
            volumes:
              # A download survives a restart of the container here. A shared volume would also spare each new pod one.
              - {name: models, emptyDir: {}}
      workerGroupSpecs:
        - groupName: workers
          replicas: 1
          minReplicas: 1
          maxReplicas: 1
          rayStartParams: {}
          template:
            metadata:
              labels:
                app: vllm
            spec:
              enableServiceLinks: false
              containers:
                - name: ray
                  image: vllm
                  env:
                    # Otherwise the lines in which Ray says why it stops never reach the log.
                    - {name: PYTHONUNBUFFERED, value: "1"}
                  terminationMessagePolicy: FallbackToLogsOnError
                  volumeMounts:
                    - {name: models, mountPath: /root/.cache/huggingface}
              volumes:
                - {name: models, emptyDir: {}}
