# The fleet that generates tokens. Apply the folder above.
resources: [../../vllm/gpu]
patches:
  # A Service would send requests to both roles alike.
  - patch: |
      {$patch: delete, apiVersion: v1, kind: Service, metadata: {name: qwen}}
  - target: {kind: RayClusterFleet}
    patch: |
      - {op: replace, path: /metadata/name, value: decode}
      - {op: replace, path: /spec/selector/matchLabels/app, value: decode}
      - {op: replace, path: /spec/template/metadata/labels/app, value: decode}
      - {op: replace, path: /spec/template/spec/headGroupSpec/template/metadata/labels/app, value: decode}
      - {op: replace, path: /spec/template/spec/workerGroupSpecs/0/template/metadata/labels/app, value: decode}
      # The endpoint picker tells the roles apart by this label.
      - {op: add, path: /spec/serving/labels/llm-d.ai~1role, value: decode}
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/env
        value:
          - name: VLLM_NIXL_SIDE_CHANNEL_HOST
            valueFrom: {fieldRef: {fieldPath: status.podIP}}
      # NixlConnector allows no pipeline parallelism on this side, so the model is split by tensors over both nodes.
      - op: replace
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/command/2
        value: |
          eval "${KUBERAY_GEN_RAY_START_CMD/ --block/}"
          exec vllm serve "$@" --port=8200 --distributed-executor-backend=ray
      - op: replace
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/args
        value:
          - Qwen/Qwen3-235B-A22B
          - --served-model-name=qwen
          - --tensor-parallel-size=16
          - '--kv-transfer-config={"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}'
      # The sidecar takes the pool's port. The probes and rayfleet's scrapes follow vLLM to its new one.
      - {op: replace, path: /spec/template/spec/headGroupSpec/template/spec/containers/0/ports/1/containerPort, value: 8200}
      - {op: replace, path: /spec/serving/metricsPort, value: 8200}
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/-
        value:
          name: routing
          image: registry.example.com/routing-sidecar
          args: [--port=8000, --vllm-port=8200, --secure-proxy=false]
          ports: [{name: routing, containerPort: 8000}]
          readinessProbe: {tcpSocket: {port: routing}}
