{{- define "rayfleet.rbac" }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "rayfleet.metadata" . }}
{{- $rules := list }}
{{- range include (printf "rayfleet.rules.%s" .key) . | fromYamlArray }}
{{- if not $.root.Values.dryRun }}
{{- $rules = append $rules . }}
{{- else if has "watch" .verbs }}
{{- $rules = append $rules (set . "verbs" (list "list" "watch")) }}
{{- end }}
{{- end }}
{{- range .root.Values.watchNamespaces | default (list "") }}
{{- include "rayfleet.grant" (dict "to" $ "name" $.name "namespace" . "rules" $rules) }}
{{- end }}
{{- if not .root.Values.dryRun }}
{{- $leases := dict "group" "coordination.k8s.io" "resources" (list "leases") }}
{{- $rules = list (merge (dict "verbs" (list "create")) $leases) (merge (dict "verbs" (list "get" "update") "names" (list .lease.name)) $leases) }}
{{- if .isOptional }}
{{- /* KubeRay may be outside the watched namespaces. */}}
{{- $rules = append $rules (merge (dict "verbs" (list "list") "names" (list "ray-operator-leader")) $leases) }}
{{- end }}
{{- /* Named after the Lease, so that Helm refuses a second release that would only ever stand by for the first. */}}
{{- include "rayfleet.grant" (dict "to" . "name" (printf "rayfleet-lease-%s" .lease.name) "namespace" .lease.namespace "rules" $rules) }}
{{- if eq .key "replicaset" }}
{{- range .root.Values.apiKeySecrets }}
{{- $rules = list (dict "group" "" "resources" (list "secrets") "names" (list (quote .name)) "verbs" (list "get")) }}
{{- include "rayfleet.grant" (dict "to" $ "name" (printf "%s-key-%s" $.name .name) "namespace" .namespace "rules" $rules) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* A Role and its binding, or with no namespace a ClusterRole and its binding. */}}
{{- define "rayfleet.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "rayfleet.labels" $.to | nindent 4 }}
{{- if eq . $kind }}
rules:
  {{- range $.rules }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ join ", " .resources }}]
    {{- with .names }}
    resourceNames: [{{ join ", " . }}]
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.to.name }}, namespace: {{ quote $.to.root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}

{{- include "rayfleet.controllers" (dict "root" . "each" "rayfleet.rbac") }}
