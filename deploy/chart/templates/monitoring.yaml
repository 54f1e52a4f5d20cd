{{- $labels := merge (dict "app.kubernetes.io/part-of" "rayfleet") .Values.monitoring.labels }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: rayfleet
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    # A fleet's series must keep its namespace, and not get the controller's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- /* A dry run has no leader. */}}
{{- if and .Values.monitoring.alerts (not .Values.dryRun) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- include "rayfleet.file" (list $ "files/monitoring/alerts.yaml") | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (print .Release.Name "-dashboard") "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  rayfleet.json: |
    {{- include "rayfleet.file" (list $ "files/monitoring/dashboard.json") | nindent 4 }}
{{- end }}
