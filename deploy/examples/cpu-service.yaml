# A Ray Serve application on a head and one worker. It needs the chart's rayservice.enabled. The requests are small
# enough for a 2-CPU node; raise them for real work.
#
#   kubectl apply -f deploy/examples/cpu-service.yaml
#   kubectl wait rayservice/greeter --for=condition=Ready --timeout=10m
#   kubectl port-forward service/greeter-serve-svc 8000 &
#   curl --retry 5 --retry-connrefused localhost:8000
#
# Edit the greeting, and the running cluster takes it. Edit RELEASE, and a new cluster takes the old one's place.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  greeter.py: |
    import asyncio
    import os

    from ray import serve


    @serve.deployment
    class Greeter:
        def reconfigure(self, config):
            self.greeting = config["greeting"]

        async def __call__(self, request):
            await asyncio.sleep(0.5)  # stands for the work of a model
            return f"{self.greeting} from {os.environ['RELEASE']}\n"


    app = Greeter.bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: greeter
spec:
  serveConfigV2: |
    applications:
      - name: greeter
        import_path: greeter:app
        deployments:
          - name: Greeter
            num_replicas: 2
            ray_actor_options: {num_cpus: 0.5}
            user_config: {greeting: Hello}
  rayClusterConfig:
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
              env: &env
                - {name: RELEASE, value: v1}
                - {name: PYTHONPATH, value: /app}
              volumeMounts: &mounts
                - {name: app, mountPath: /app}
              resources:
                requests: {cpu: 100m, memory: 2Gi}
                limits: {memory: 4Gi}
          volumes: &volumes
            - {name: app, configMap: {name: greeter}}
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
                env: *env
                volumeMounts: *mounts
                resources:
                  requests: {cpu: 100m, memory: 512Mi}
                  limits: {memory: 2Gi}
            volumes: *volumes
