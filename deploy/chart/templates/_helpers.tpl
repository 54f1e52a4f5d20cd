{{/* Calls the template .each for every enabled controller, with .root, .key, .name, .values, .lease and .isOptional. */}}
{{- define "rayfleet.controllers" -}}
{{- $leases := dict "fleet" "rayfleet-fleet-controller" "replicaset" "rayfleet-replicaset-controller" "raycluster" "ray-operator-leader" "rayjob" "rayfleet-rayjob-controller" "rayservice" "rayfleet-rayservice-controller" }}
{{- range $key := list "fleet" "replicaset" "raycluster" "rayjob" "rayservice" }}
{{- $values := get $.root.Values $key | default dict }}
{{- if $values.enabled }}
{{- $isOptional := has $key (list "rayjob" "rayservice") }}
{{- if $isOptional }}
{{- $values = include "rayfleet.optionalValues" (dict "root" $.root "key" $key) | fromYaml }}
{{- end }}
{{- $name := printf "%s-%s-controller" ($.root.Release.Name | trunc 41 | trimSuffix "-") $key }}
{{- $lease := dict "name" (default (get $leases $key) $values.lease.name) "namespace" (default $.root.Release.Namespace $values.lease.namespace) }}
{{- include $.each (dict "root" $.root "key" $key "name" $name "values" $values "lease" $lease "isOptional" $isOptional) }}
{{- end }}
{{- end }}
{{- end }}

{{/* KubeRay has one set of these for all its kinds, so the two optional controllers get raycluster-controller's. */}}
{{- define "rayfleet.optionalValues" -}}
{{- $cluster := .root.Values.raycluster }}
{{- $own := deepCopy (get .root.Values .key) }}
{{- $image := dict "repository" ($cluster.image.repository | default (printf "%s/raycluster-controller" .root.Values.image.registry)) "tag" $cluster.image.tag }}
{{- $_ := set $own "env" (concat $cluster.env $own.env) }}
{{- if eq .key "rayjob" }}
{{- $_ := set $own "batchScheduler" $cluster.batchScheduler }}
{{- end }}
{{- merge $own (pick $cluster "featureGates") (dict "image" $image "lease" (pick $cluster.lease "namespace")) | toYaml }}
{{- end }}

{{/* They hold no version, so that upgrading one controller leaves the others' pods alone. */}}
{{- define "rayfleet.labels" -}}
app.kubernetes.io/name: {{ .key }}-controller
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/part-of: rayfleet
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "rayfleet.metadata" -}}
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "rayfleet.labels" . | nindent 4 }}
{{- end }}

{{/* A file of the chart, given the root and its path. Helm itself takes a missing file for an empty one. */}}
{{- define "rayfleet.file" -}}
{{- $path := last . }}
{{- (first .).Files.Get $path | required (printf "the chart lacks %s; use a whole copy of deploy/chart, or run hack/manifests" $path) }}
{{- end }}
