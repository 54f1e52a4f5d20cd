{{- define "rayfleet.controller" }}
{{- $all := .root.Values }}
{{- $namespaces := join "," $all.watchNamespaces }}
{{- $configuration := "" }}
{{- with .values.configuration }}
{{- /* The file supersedes flags, so it repeats those that the chart sets. */}}
{{- $own := dict "apiVersion" "config.ray.io/v1alpha1" "kind" "Configuration" "enableMetrics" true "watchNamespace" $namespaces "leaderElectionNamespace" $.lease.namespace "batchScheduler" $.values.batchScheduler }}
{{- $configuration = merge $own . | toYaml }}
---
apiVersion: v1
kind: ConfigMap
{{ include "rayfleet.metadata" $ }}
data:
  configuration.yaml: |
    {{- $configuration | nindent 4 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "rayfleet.metadata" . }}
spec:
  replicas: {{ .values.replicas }}
  selector:
    matchLabels:
      {{- include "rayfleet.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rayfleet.labels" . | fromYaml) .values.podLabels | toYaml | nindent 8 }}
      {{- with merge (ternary (dict) (dict "rayfleet.dev/configuration" (sha256sum $configuration)) (empty $configuration)) .values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .name }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "{{ default (printf "%s/%s-controller" $all.image.registry .key) .values.image.repository }}:{{ default .root.Chart.AppVersion .values.image.tag }}"
          imagePullPolicy: {{ $all.image.pullPolicy }}
          {{- if .isOptional }}
          command: [/{{ .key }}-controller]
          {{- end }}
          args:
            - --log-level={{ .values.logLevel }}
            {{- with .values.lease.name }}
            - --leader-election-id={{ . }}
            {{- end }}
            {{- with .values.lease.namespace }}
            - --leader-election-namespace={{ . }}
            {{- end }}
            {{- with $namespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- if $all.dryRun }}
            - --dry-run
            {{- end }}
            {{- if or .isOptional (eq .key "raycluster") }}
            - --enable-metrics=true
            {{- end }}
            {{- if and (eq .key "raycluster") ($all.rayjob).enabled }}
            - --rayjobs-are-served=true
            {{- end }}
            {{- if and (eq .key "raycluster") ($all.rayservice).enabled }}
            - --rayservices-are-served=true
            {{- end }}
            {{- if .values.useKubernetesProxy }}
            - --use-kubernetes-proxy=true
            {{- end }}
            {{- with .values.featureGates }}
            - --feature-gates={{ range $at, $gate := . }}{{ if $at }},{{ end }}{{ $gate.name }}={{ $gate.enabled }}{{ end }}
            {{- end }}
            {{- with .values.batchScheduler }}
            - --batch-scheduler={{ . }}
            {{- end }}
            {{- if .values.ignoreRayJobsAndRayServices }}
            - --ignore-rayjobs-and-rayservices=true
            {{- end }}
            {{- if $configuration }}
            - --config=/etc/rayfleet/configuration.yaml
            {{- end }}
            {{- range .values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8082}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if $configuration }}
          volumeMounts:
            - {name: configuration, mountPath: /etc/rayfleet, readOnly: true}
      volumes:
        - {name: configuration, configMap: {name: {{ .name }}}}
          {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "rayfleet.labels" . | nindent 14 }}
      {{- range $field, $value := merge (pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName") (dict "imagePullSecrets" $all.image.pullSecrets) }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "rayfleet.metadata" . }}
spec:
  clusterIP: None
  # A controller that is not ready is the one to look at.
  publishNotReadyAddresses: true
  selector:
    {{- include "rayfleet.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if gt (int .values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rayfleet.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "rayfleet.labels" . | nindent 6 }}
{{- end }}
{{- end }}

{{- include "rayfleet.controllers" (dict "root" . "each" "rayfleet.controller") }}
