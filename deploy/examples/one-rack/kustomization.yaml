# The fleet of ../vllm/gpu, with the pods of each replica in one rack. This has not been run on GPUs.
#
# Replace topologyKey with the label that names a node's rack. Then:
#
#   kubectl apply -k deploy/examples/one-rack
resources: [../vllm/gpu]
patches:
  - target: {kind: RayClusterFleet}
    patch: |
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/affinity
        value:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - topologyKey: example.com/rack
                # The API server narrows this selector to the pod's own value of ray.io/cluster.
                labelSelector:
                  matchLabels: {ray.io/is-ray-node: "yes"}
                matchLabelKeys: [ray.io/cluster]
      # Either pod may be scheduled first, so both need the rule.
      - op: copy
        from: /spec/template/spec/headGroupSpec/template/spec/affinity
        path: /spec/template/spec/workerGroupSpecs/0/template/spec/affinity
