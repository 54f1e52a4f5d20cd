# Tests count the requests in the audit log. Of the cluster's own, only the deletes that the garbage
# collector and the kubelet make tell them anything.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted, Panic]
rules:
  - level: Metadata
    verbs: [delete, deletecollection]
    resources:
      - {group: "", resources: [pods]}
      - {group: ray.io, resources: [rayclusters]}
  - level: None
    userGroups: ["rayfleet:components"]
  - level: None
    users: ["system:apiserver"]
  - level: Metadata
