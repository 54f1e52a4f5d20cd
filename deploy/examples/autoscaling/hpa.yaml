# Scales the fleet of deploy/examples/vllm on its load, for a model that takes half an hour to load.
# It needs prometheus-adapter with the rule in prometheus-adapter.yaml. See docs/autoscaling.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vllm
spec:
  scaleTargetRef:
    apiVersion: orchestration.aibrix.ai/v1alpha1
    kind: RayClusterFleet
    name: vllm
  minReplicas: 1
  maxReplicas: 8
  # Each metric is a total for the fleet, and AverageValue asks for total / target replicas.
  # So a replica that is loading, or is a rollout's surge, does not add to the answer.
  metrics:
    - type: External
      external:
        metric:
          name: rayfleet_fleet_requests
          selector:
            matchLabels: {name: vllm}
        # Running and waiting requests. Leave room for half an hour's growth.
        target: {type: AverageValue, averageValue: "32"}
    - type: External
      external:
        metric:
          name: rayfleet_fleet_kv_cache_usage
          selector:
            matchLabels: {name: vllm}
        target: {type: AverageValue, averageValue: "0.7"}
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
