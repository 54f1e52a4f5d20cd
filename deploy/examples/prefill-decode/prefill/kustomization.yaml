# The fleet that processes prompts. Apply the folder above.
resources: [../../vllm/gpu]
patches:
  # A Service would send requests to both roles alike.
  - patch: |
      {$patch: delete, apiVersion: v1, kind: Service, metadata: {name: qwen}}
  - target: {kind: RayClusterFleet}
    patch: |
      - {op: replace, path: /metadata/name, value: prefill}
      - {op: replace, path: /spec/selector/matchLabels/app, value: prefill}
      - {op: replace, path: /spec/template/metadata/labels/app, value: prefill}
      - {op: replace, path: /spec/template/spec/headGroupSpec/template/metadata/labels/app, value: prefill}
      - {op: replace, path: /spec/template/spec/workerGroupSpecs/0/template/metadata/labels/app, value: prefill}
      # The endpoint picker tells the roles apart by this label.
      - {op: add, path: /spec/serving/labels/llm-d.ai~1role, value: prefill}
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/env
        value:
          - name: VLLM_NIXL_SIDE_CHANNEL_HOST
            valueFrom: {fieldRef: {fieldPath: status.podIP}}
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/args/-
        value: '--kv-transfer-config={"kv_connector": "NixlConnector", "kv_role": "kv_producer"}'
