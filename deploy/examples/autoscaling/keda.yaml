# The same as hpa.yaml, with KEDA in place of prometheus-adapter. Use only one of the two.
# Put in your Prometheus' address and the fleet's namespace. See docs/autoscaling.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef:
    apiVersion: orchestration.aibrix.ai/v1alpha1
    kind: RayClusterFleet
    name: vllm
  # KEDA's default is 0, and these triggers cannot wake a fleet that has no replica.
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      name: requests
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: |
          sum(max by (replicaset, state) (rayfleet_fleet_requests{namespace="default",name="vllm"}))
            * sum(max by (replicaset, state) (rayfleet_fleet_model_servers{namespace="default",name="vllm"}))
            / sum(max by (replicaset) (rayfleet_fleet_model_servers{namespace="default",name="vllm",state="counted"})
              and on (replicaset) rayfleet_fleet_requests{namespace="default",name="vllm"})
        threshold: "32"
        # By default KEDA reads a missing series as no load, and scales down.
        ignoreNullValues: "false"
    - type: prometheus
      name: kv-cache
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: |
          sum(max by (replicaset, state) (rayfleet_fleet_kv_cache_usage{namespace="default",name="vllm"}))
            * sum(max by (replicaset, state) (rayfleet_fleet_model_servers{namespace="default",name="vllm"}))
            / sum(max by (replicaset) (rayfleet_fleet_model_servers{namespace="default",name="vllm",state="counted"})
              and on (replicaset) rayfleet_fleet_kv_cache_usage{namespace="default",name="vllm"})
        threshold: "0.7"
        ignoreNullValues: "false"
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          # A short burst would be over before a new replica could help.
          stabilizationWindowSeconds: 180
          # The queue goes on growing while replicas load, so wait one load before adding more.
          policies:
            - {type: Percent, value: 50, periodSeconds: 1800}
        scaleDown:
          # A replica that is deleted too soon takes half an hour to get back.
          stabilizationWindowSeconds: 3600
          policies:
            - {type: Pods, value: 1, periodSeconds: 900}
