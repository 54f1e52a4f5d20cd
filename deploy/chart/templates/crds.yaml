{{- /* Templates, unlike a chart's crds folder, are upgraded and can be switched off. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- if and (not $.Values.dryRun) (ternary $.Values.crds.rayCluster $.Values.crds.fleet (hasSuffix ".ray.io.yaml" $path)) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- /* Deleting a CRD would delete every cluster. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toJson $crd }}
{{- end }}
{{- end }}
