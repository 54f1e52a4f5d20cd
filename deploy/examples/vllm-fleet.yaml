# One model over two nodes of 8 GPUs each, behind a Service.
#
# This has NOT been run on GPUs. It is checked only against the CRDs and with simulated pods, so treat
# it as a starting point. The image must hold both vLLM and Ray.
apiVersion: orchestration.aibrix.ai/v1alpha1
kind: RayClusterFleet
metadata:
  name: vllm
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
    labels:
      model.aibrix.ai/name: qwen
    metricsPort: 8000
    stallSeconds: 300
  rollout:
    # A rollout needs 16 spare GPUs. With none, use ReplaceInPlace, and accept a gap.
    whenNoCapacity: Wait
    onFailure: Rollback
  repair:
    # vLLM does not survive the loss of a Ray node, even one that comes back.
    onPodRestart: Replace
  template:
    metadata:
      labels:
        app: vllm
    spec:
      headGroupSpec:
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray
                image: vllm/vllm-openai:v0.11.0
                # A command that starts Ray itself is left as it is. The variable holds the
                # `ray start` that the controller would have run.
                command: [/bin/bash, -c]
                args:
                  - |
                    set -e
                    # ray start, but without blocking
                    eval "${KUBERAY_GEN_RAY_START_CMD/ --block/}"
                    until python3 -c 'import ray, sys; ray.init(); sys.exit(ray.cluster_resources().get("GPU", 0) < 16)'; do
                      sleep 5
                    done
                    exec vllm serve Qwen/Qwen3-235B-A22B --served-model-name qwen --port 8000 \
                      --tensor-parallel-size 8 --pipeline-parallel-size 2 --distributed-executor-backend ray
                ports:
                  - {name: gcs-server, containerPort: 6379}
                  - {name: dashboard, containerPort: 8265}
                  - {name: serve, containerPort: 8000}
                # Allows an hour to load. The rollout's deadline does not run meanwhile.
                startupProbe:
                  httpGet: {path: /health, port: serve}
                  periodSeconds: 10
                  failureThreshold: 360
                readinessProbe:
                  httpGet: {path: /health, port: serve}
                livenessProbe:
                  httpGet: {path: /health, port: serve}
                  failureThreshold: 6
                resources:
                  limits: {nvidia.com/gpu: 8, cpu: 32, memory: 512Gi}
      workerGroupSpecs:
        - groupName: gpu
          replicas: 1
          minReplicas: 1
          maxReplicas: 1
          rayStartParams: {}
          template:
            spec:
              containers:
                - name: ray
                  image: vllm/vllm-openai:v0.11.0
                  resources:
                    limits: {nvidia.com/gpu: 8, cpu: 32, memory: 512Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: qwen
spec:
  selector:
    model.aibrix.ai/name: qwen
  ports:
    - {name: http, port: 8000, targetPort: serve}
