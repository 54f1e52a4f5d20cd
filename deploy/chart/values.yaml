image:
  # Where you pushed the images. None are published.
  registry: localhost/rayfleet
  pullPolicy: IfNotPresent
  pullSecrets: []

# With any, the controllers serve only these namespaces, and get no cluster-wide rights.
watchNamespaces: []

# The Secrets that fleets name in serving.tokenCheck.apiKeySecretRef. replicaset-controller may get these, and no other.
# For example: [{namespace: models, name: vllm-api-key}]
apiKeySecrets: []

# The controllers only log what they would do, and get no right to write.
dryRun: false

# Uninstalling never removes a CRD.
crds:
  # RayClusterFleet and RayClusterReplicaSet. False leaves them to AIBrix, or to kubectl.
  fleet: true
  # False leaves it to KubeRay, or to kubectl.
  rayCluster: true
  # RayJob and RayCronJob, only with rayjob.enabled. False leaves them to KubeRay, or to kubectl.
  rayJob: true
  # RayService, only with rayservice.enabled. The same goes for it.
  rayService: true

fleet: &controller
  enabled: true
  # One works, and the others stand by. With more than one there is a PodDisruptionBudget.
  replicas: 1
  image:
    # Default: the controller's name under image.registry.
    repository: ""
    # Default: the chart's appVersion.
    tag: ""
  # The requests cover 2,500 clusters with 10,000 pods. See docs/performance.md.
  resources:
    requests: {cpu: 50m, memory: 40Mi}
    limits: {memory: 512Mi}
  lease:
    # Default: the controller's own. Two releases in one namespace need different names.
    name: ""
    # Default: the release's.
    namespace: ""
  logLevel: info
  extraArgs: []
  env: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

replicaset: *controller

raycluster:
  <<: *controller
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  # For example: [{name: RayMultiHostIndexing, enabled: false}]
  featureGates: []
  # volcano, yunikorn, kai-scheduler or scheduler-plugins.
  batchScheduler: ""
  ignoreRayJobsAndRayServices: false
  # Fields of KubeRay's Configuration file, such as headSidecarContainers.
  configuration: {}

# Serves RayJobs, and with the feature gate RayCronJob that kind too. It gets raycluster's featureGates, batchScheduler and
# env, and by default its image and its lease.namespace.
rayjob: &optional
  <<: *controller
  enabled: false
  # Calls Ray through the API server, for where a network policy keeps the controller from the heads.
  useKubernetesProxy: false

# Serves RayServices. It gets the same of raycluster's values, and has the same of its own.
rayservice: *optional

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, so that Prometheus or Grafana selects them.
  labels: {}
