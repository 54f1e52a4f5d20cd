# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - name: a stall must last
    interval: 1m
    input_series:
      - {series: 'rayfleet_fleet_rollout{namespace="a",name="llm",state="stalled"}', values: 0+0x4 1+0x10}
      - {series: 'rayfleet_fleet_rollout{namespace="a",name="slow",state="progressing"}', values: 1+0x15}
    alert_rule_test:
      - {alertname: RayFleetRolloutStalled, eval_time: 9m}
      - alertname: RayFleetRolloutStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: a, name: llm, severity: warning}
            exp_annotations: {summary: Fleet a/llm is stalled. Its condition Stalled says why.}

  - name: a fleet that falls below its minimum, and not one that is starting or at it
    interval: 1m
    input_series:
      - {series: 'rayfleet_fleet_clusters{namespace="a",name="llm",state="available"}', values: 3+0x4 0+0x20}
      - {series: 'rayfleet_fleet_min_available{namespace="a",name="llm"}', values: 3+0x25}
      - {series: 'rayfleet_fleet_clusters{namespace="a",name="new",state="available"}', values: 0+0x25}
      - {series: 'rayfleet_fleet_min_available{namespace="a",name="new"}', values: 1+0x25}
      - {series: 'rayfleet_fleet_clusters{namespace="a",name="fine",state="available"}', values: 1+0x25}
      - {series: 'rayfleet_fleet_min_available{namespace="a",name="fine"}', values: 1+0x25}
    alert_rule_test:
      - {alertname: RayFleetBelowMinimum, eval_time: 14m}
      - alertname: RayFleetBelowMinimum
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: a, name: llm, severity: critical}
            exp_annotations: {summary: Fleet a/llm has too few available clusters. Its condition ClustersReady says why.}

  - name: the second broken replacement is a loop
    interval: 1m
    input_series:
      - {series: 'rayfleet_fleet_repair_relapses{namespace="a",name="llm"}', values: 0 1 2}
    alert_rule_test:
      - {alertname: RayFleetRepairLoop, eval_time: 1m}
      - alertname: RayFleetRepairLoop
        eval_time: 2m
        exp_alerts:
          - exp_labels: {namespace: a, name: llm, severity: warning}
            exp_annotations: {summary: The replacements in fleet a/llm keep breaking. Its ClusterBroken events say why.}

  - name: a node that recurs, in one fleet or in two, and not one that has failed once
    interval: 1m
    input_series:
      - {series: 'rayfleet_fleet_node_failures{namespace="a",replicaset="llm-1",suspect_node="bad"}', values: 1 1}
      - {series: 'rayfleet_fleet_node_failures{namespace="b",replicaset="llm-1",suspect_node="bad"}', values: _ 1}
      - {series: 'rayfleet_fleet_node_failures{namespace="a",replicaset="llm-1",suspect_node="fine"}', values: 1 1}
    alert_rule_test:
      - {alertname: RayFleetNodeSuspected, eval_time: 0m}
      - alertname: RayFleetNodeSuspected
        eval_time: 1m
        exp_alerts:
          - exp_labels: {suspect_node: bad, severity: warning}
            exp_annotations: {summary: Node bad has been part of 2 broken clusters. Look at its GPUs.}

  - name: a node that has waited for over an hour, and not one that has waited for a load
    interval: 1m
    input_series:
      - {series: 'rayfleet_fleet_node_wait_seconds{namespace="a",name="llm",waiting_node="stuck"}', values: 0+60x70}
      - {series: 'rayfleet_fleet_node_wait_seconds{namespace="a",name="llm",waiting_node="free"}', values: 0+60x35 stale}
    alert_rule_test:
      - {alertname: RayFleetDrainBlocked, eval_time: 35m}
      - alertname: RayFleetDrainBlocked
        eval_time: 65m
        exp_alerts:
          - exp_labels: {namespace: a, name: llm, waiting_node: stuck, severity: warning}
            exp_annotations: {summary: Node stuck has waited over an hour for fleet a/llm. Its condition ClustersOutgoing says why.}

  - name: standbys alone, an unready leader or no pod at all, and not a handover
    interval: 1m
    input_series:
      - {series: 'rayfleet_leader{job="idle",instance="1"}', values: 1 0+0x10}
      - {series: 'rayfleet_ready{job="idle",instance="1"}', values: 1+0x11}
      - {series: 'rayfleet_leader{job="gone",instance="1"}', values: 1 stale}
      - {series: 'rayfleet_ready{job="gone",instance="1"}', values: 1 stale}
      - {series: 'rayfleet_ready{job="fine",instance="1"}', values: 1+0x11}
      - {series: 'rayfleet_leader{job="fine",instance="1"}', values: 1 0+0x10}
      - {series: 'rayfleet_leader{job="fine",instance="2"}', values: 0 0 1+0x9}
      - {series: 'rayfleet_ready{job="fine",instance="2"}', values: 1+0x11}
      - {series: 'rayfleet_leader{job="fine",namespace="other"}', values: 1+0x11}
      - {series: 'rayfleet_ready{job="fine",namespace="other"}', values: 1 0+0x10}
    alert_rule_test:
      - {alertname: RayFleetNoLeader, eval_time: 2m}
      - alertname: RayFleetNoLeader
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: idle, severity: critical}
            exp_annotations: {summary: No replica of idle is working. Its /readyz and its log say why.}
          - exp_labels: {job: gone, severity: critical}
            exp_annotations: {summary: No replica of gone is working. Its /readyz and its log say why.}
          - exp_labels: {job: fine, namespace: other, severity: critical}
            exp_annotations: {summary: No replica of fine is working. Its /readyz and its log say why.}

  - name: a job that nothing serves, at once and until it goes
    interval: 1m
    input_series:
      - {series: 'rayfleet_unserved_object{namespace="a",name="train",kind="RayJob"}', values: 1 1 stale}
    alert_rule_test:
      - alertname: RayFleetObjectNotServed
        eval_time: 0m
        exp_alerts:
          - exp_labels: {namespace: a, name: train, kind: RayJob, severity: warning}
            exp_annotations: {summary: No controller serves RayJob a/train. Its event NotServed says what to do.}
      - {alertname: RayFleetObjectNotServed, eval_time: 3m}
