# Sums numbers on a head and one worker, and deletes that cluster a minute after the end. It needs the chart's
# rayjob.enabled. The requests are small enough for a 2-CPU node, with the half of a CPU that the submitter's pod
# requests; raise them for real work. Ray may log that the tasks are infeasible. They run all the same.
#
#   kubectl apply -f deploy/examples/cpu-job.yaml
#   kubectl wait rayjob/cpu-job --for=jsonpath='{.status.jobDeploymentStatus}'=Complete --timeout=10m
#   kubectl logs job/cpu-job
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cpu-job
spec:
  entrypoint: >-
    python -c 'import os, ray;
    part = ray.remote(lambda start: sum(range(start, int(os.environ["END"]), 4)));
    print("total", sum(ray.get([part.remote(start) for start in range(4)])))'
  runtimeEnvYAML: |
    env_vars:
      END: "1000000"
  # One more attempt after a failure, on a new cluster.
  backoffLimit: 1
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: 2.58.2
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
        object-store-memory: "100000000"
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.58.2
              resources:
                requests:
                  cpu: 100m
                  memory: 2Gi
                limits:
                  memory: 4Gi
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
                resources:
                  requests:
                    cpu: 100m
                    memory: 256Mi
                  limits:
                    memory: 1Gi
