{{- /* Templates, unlike a chart's crds folder, are upgraded and can be switched off. */}}
{{- /* They are named one by one, so that a missing file is an error. */}}
{{- $enabled := dict
  "rayclusterfleets.orchestration.aibrix.ai" .Values.crds.fleet
  "rayclusterreplicasets.orchestration.aibrix.ai" .Values.crds.fleet
  "rayclusters.ray.io" .Values.crds.rayCluster
  "rayjobs.ray.io" (and (.Values.rayjob).enabled .Values.crds.rayJob)
  "raycronjobs.ray.io" (and (.Values.rayjob).enabled .Values.crds.rayJob)
  "rayservices.ray.io" (and (.Values.rayservice).enabled .Values.crds.rayService)
}}
{{- range $name, $isEnabled := $enabled }}
{{- if and $isEnabled (not $.Values.dryRun) }}
{{- $crd := include "rayfleet.file" (list $ (printf "files/crds/%s.yaml" $name)) | fromYaml }}
{{- /* Deleting a CRD would delete every cluster. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toJson $crd }}
{{- end }}
{{- end }}
