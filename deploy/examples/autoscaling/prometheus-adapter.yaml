# The rule by which prometheus-adapter serves a fleet's load to hpa.yaml. Add it to the adapter's
# configuration, or to `rules.external` in the values of its Helm chart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rayfleet-adapter-rules
data:
  config.yaml: |
    externalRules:
      - seriesQuery: '{__name__=~"rayfleet_fleet_requests|rayfleet_fleet_kv_cache_usage"}'
        resources:
          overrides:
            namespace: {resource: namespace}
        # The total over all revisions, with each server of unknown load taken to be as busy as the others.
        # So is each server of a revision that lacks the series, which `and` leaves out of the divisor.
        # `max` is for a change of leader, when Prometheus may briefly hold the series of both.
        metricsQuery: |
          sum(max by (replicaset, state) (<<.Series>>{<<.LabelMatchers>>}))
            * sum(max by (replicaset, state) (rayfleet_fleet_model_servers{<<.LabelMatchers>>}))
            / sum(max by (replicaset) (rayfleet_fleet_model_servers{<<.LabelMatchers>>,state="counted"})
              and on (replicaset) <<.Series>>{<<.LabelMatchers>>})
