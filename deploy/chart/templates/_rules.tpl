{{/*
What each controller may do wherever it watches. Setting blockOwnerDeletion needs update on the owner's finalizers, and
adopting an object needs delete on it. After a write with no clear answer, a controller gets the object.
*/}}

{{- define "rayfleet.rules.fleet" -}}
- {group: orchestration.aibrix.ai, resources: [rayclusterfleets], verbs: [get, list, watch, patch]}
- {group: orchestration.aibrix.ai, resources: [rayclusterfleets/status], verbs: [patch]}
- {group: orchestration.aibrix.ai, resources: [rayclusterfleets/finalizers], verbs: [update]}
- {group: orchestration.aibrix.ai, resources: [rayclusterreplicasets], verbs: [get, list, watch, create, patch, delete]}
- {group: events.k8s.io, resources: [events], verbs: [create]}
{{- end }}

{{- define "rayfleet.rules.replicaset" -}}
{{- /* It patches only its finalizer. */}}
- {group: orchestration.aibrix.ai, resources: [rayclusterreplicasets], verbs: [get, list, watch, patch]}
- {group: orchestration.aibrix.ai, resources: [rayclusterreplicasets/status], verbs: [patch]}
- {group: orchestration.aibrix.ai, resources: [rayclusterreplicasets/finalizers], verbs: [update]}
- {group: ray.io, resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
{{- /* It patches only labels and its own annotations, and deletes only to repair a cluster that Kueue has admitted. */}}
- {group: "", resources: [pods], verbs: [get, list, watch, patch, delete]}
- {group: kueue.x-k8s.io, resources: [workloads, localqueues], verbs: [list, watch]}
- {group: policy, resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
{{- /* Only while a new cluster lacks room: whether a node autoscaler is at work. */}}
- {group: "", resources: [events], verbs: [list]}
{{- if not .root.Values.watchNamespaces }}
- {group: "", resources: [nodes], verbs: [list, watch]}
{{- end }}
- {group: events.k8s.io, resources: [events], verbs: [create]}
{{- end }}

{{- define "rayfleet.rules.raycluster" -}}
- {group: ray.io, resources: [rayclusters], verbs: [get, list, watch, patch]}
- {group: ray.io, resources: [rayclusters/status], verbs: [patch]}
- {group: ray.io, resources: [rayclusters/finalizers], verbs: [update]}
- {group: "", resources: [pods], verbs: [get, list, watch, create, patch, delete, deletecollection]}
{{- /* Only to grant it to Ray's autoscaler. */}}
- {group: "", resources: [pods/resize], verbs: [patch]}
- {group: "", resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {group: "", resources: [serviceaccounts], verbs: [get, list, watch, create]}
- {group: "", resources: [secrets], verbs: [create]}
- {group: rbac.authorization.k8s.io, resources: [roles, rolebindings], verbs: [get, list, watch, create]}
- {group: networking.k8s.io, resources: [ingresses], verbs: [get, list, watch, create, patch]}
- {group: batch, resources: [jobs], verbs: [get, list, watch, create, delete]}
{{- /* To tell whether this is OpenShift, whether KubeRay runs elsewhere, and whether anything needs it. */}}
- {group: route.openshift.io, resources: [routes], verbs: [list, watch]}
- {group: coordination.k8s.io, resources: [leases], names: [ray-operator-leader], verbs: [list]}
{{- if not .values.ignoreRayJobsAndRayServices }}
- {group: ray.io, resources: [rayjobs, rayservices], verbs: [list, watch]}
{{- end }}
{{- with get (dict "volcano" "scheduling.volcano.sh" "scheduler-plugins" "scheduling.x-k8s.io") .values.batchScheduler }}
- {group: {{ . }}, resources: [podgroups], verbs: [get, list, watch, create, patch]}
{{- end }}
- {group: events.k8s.io, resources: [events], verbs: [create]}
{{- end }}

{{- define "rayfleet.rules.rayjob" -}}
- {group: ray.io, resources: [rayjobs], verbs: [get, list, watch, create, patch, delete]}
- {group: ray.io, resources: [raycronjobs], verbs: [get, list, watch]}
- {group: ray.io, resources: [rayjobs/status, raycronjobs/status], verbs: [patch]}
- {group: ray.io, resources: [rayjobs/finalizers, raycronjobs/finalizers], verbs: [update]}
- {group: ray.io, resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
- {group: batch, resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
- {group: "", resources: [pods], verbs: [get, list, watch]}
- {group: "", resources: [services], verbs: [get, list, watch, create, patch]}
{{- /* Only the token of a cluster that asks for one. */}}
- {group: "", resources: [secrets], verbs: [get]}
{{- /* Only while a submitter has no pod: why that was refused. */}}
- {group: "", resources: [events], verbs: [list]}
- {group: coordination.k8s.io, resources: [leases], names: [ray-operator-leader], verbs: [list]}
{{- if .values.useKubernetesProxy }}
- {group: "", resources: [pods/proxy], verbs: [get, create]}
{{- end }}
{{- if eq (toString .values.batchScheduler) "volcano" }}
- {group: scheduling.volcano.sh, resources: [podgroups], verbs: [get, list, watch, create, patch]}
{{- end }}
- {group: events.k8s.io, resources: [events], verbs: [create]}
{{- end }}

{{- define "rayfleet.rules.rayservice" -}}
{{- /* It patches only its finalizer. */}}
- {group: ray.io, resources: [rayservices], verbs: [get, list, watch, patch]}
- {group: ray.io, resources: [rayservices/status], verbs: [patch]}
- {group: ray.io, resources: [rayservices/finalizers, rayclusters/finalizers], verbs: [update]}
- {group: ray.io, resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
{{- /* It patches only a head's serve label. */}}
- {group: "", resources: [pods], verbs: [get, list, watch, patch]}
- {group: "", resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {group: gateway.networking.k8s.io, resources: [gateways, httproutes], verbs: [get, list, watch, create, patch, delete]}
{{- /* Only the token of a cluster that asks for one. */}}
- {group: "", resources: [secrets], verbs: [get]}
- {group: coordination.k8s.io, resources: [leases], names: [ray-operator-leader], verbs: [list]}
{{- if .values.useKubernetesProxy }}
- {group: "", resources: [pods/proxy], verbs: [get, update]}
{{- end }}
- {group: events.k8s.io, resources: [events], verbs: [create]}
{{- end }}
