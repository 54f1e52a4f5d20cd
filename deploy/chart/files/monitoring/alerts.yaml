groups:
  - name: rayfleet
    rules:
      - alert: RayFleetRolloutStalled
        expr: max by (namespace, name) (rayfleet_fleet_rollout{state="stalled"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Fleet {{ $labels.namespace }}/{{ $labels.name }} is stalled. Its condition Stalled says why.
      # A first start is a rollout, and may take half an hour, so a fleet that has never been up does not count.
      - alert: RayFleetBelowMinimum
        expr: |
          max by (namespace, name) (rayfleet_fleet_clusters{state="available"})
            < max by (namespace, name) (rayfleet_fleet_min_available)
          and max by (namespace, name) (max_over_time(rayfleet_fleet_clusters{state="available"}[7d])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Fleet {{ $labels.namespace }}/{{ $labels.name }} has too few available clusters. Its condition ClustersReady says why.
      - alert: RayFleetRepairLoop
        expr: max by (namespace, name) (rayfleet_fleet_repair_relapses) >= 2
        labels: {severity: warning}
        annotations:
          summary: The replacements in fleet {{ $labels.namespace }}/{{ $labels.name }} keep breaking. Its ClusterBroken events say why.
      - alert: RayFleetNodeSuspected
        expr: sum by (suspect_node) (max by (namespace, replicaset, suspect_node) (rayfleet_fleet_node_failures)) >= 2
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.suspect_node }} has been part of {{ $value }} broken clusters. Look at its GPUs.
      # An hour is two loads of a large model, and is also when some managed node pools stop waiting.
      - alert: RayFleetDrainBlocked
        expr: max by (namespace, name, waiting_node) (rayfleet_fleet_node_wait_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.waiting_node }} has waited over an hour for fleet {{ $labels.namespace }}/{{ $labels.name }}. Its condition ClustersOutgoing says why.
      - alert: RayFleetObjectNotServed
        expr: max by (namespace, name, kind) (rayfleet_unserved_object) == 1
        labels: {severity: warning}
        annotations:
          summary: No controller serves {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}. Its event NotServed says what to do.
      # The range remembers a controller whose pods have all gone.
      - alert: RayFleetNoLeader
        expr: |
          count by (namespace, job) (count_over_time(rayfleet_leader[1d]))
          unless max by (namespace, job) (rayfleet_leader * rayfleet_ready) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} is working. Its /readyz and its log say why.
