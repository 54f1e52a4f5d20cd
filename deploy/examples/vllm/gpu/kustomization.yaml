# Qwen3-235B over two nodes of 8 GPUs each, behind the Service qwen. This overlay has not been run on GPUs.
#
# Build the Dockerfile in this folder, push the image, and put its name under `images`. Then:
#
#   kubectl apply -k deploy/examples/vllm/gpu
resources: [../base]
images:
  - {name: vllm, newName: registry.example.com/vllm-ray, newTag: v0.35.0}
patches:
  - target: {kind: RayClusterFleet}
    patch: |
      - {op: add, path: /metadata/labels/model.aibrix.ai~1name, value: qwen}
      - {op: add, path: /spec/serving/labels/model.aibrix.ai~1name, value: qwen}
      - {op: add, path: /spec/template/spec/rayVersion, value: 2.56.1}
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/args
        value: [Qwen/Qwen3-235B-A22B, --served-model-name=qwen, --tensor-parallel-size=8]
      # Each pod downloads the model, of about 470 GB, to its node's disk.
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/resources
        value: {limits: {nvidia.com/gpu: 8, cpu: 32, memory: 512Gi}, requests: {ephemeral-storage: 500Gi}}
      - op: add
        path: /spec/template/spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value: {limits: {nvidia.com/gpu: 8, cpu: 32, memory: 512Gi}, requests: {ephemeral-storage: 500Gi}}
  - target: {kind: Service}
    patch: |
      - {op: add, path: /metadata/name, value: qwen}
      - {op: add, path: /spec/selector/model.aibrix.ai~1name, value: qwen}
