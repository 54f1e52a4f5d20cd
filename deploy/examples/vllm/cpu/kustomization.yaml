# A small model over two pods with no GPU, behind the Service smol. One cluster takes about 6 GiB of memory.
#
# `hack/image vllm` builds the image, with the model in it. Give it to your nodes, and then:
#
#   kubectl apply -k deploy/examples/vllm/cpu
resources: [../base]
images:
  - {name: vllm, newName: localhost/rayfleet/vllm-cpu, newTag: 0.11.0}
patches:
  - target: {kind: RayClusterFleet}
    patch: |
      - {op: add, path: /metadata/labels/model.aibrix.ai~1name, value: smol}
      - {op: add, path: /spec/serving/labels/model.aibrix.ai~1name, value: smol}
      - {op: add, path: /spec/template/spec/rayVersion, value: 2.49.2}
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/args
        value: [/model, --served-model-name=smol, --dtype=float32, --enforce-eager, --max-model-len=1024,
          --max-num-seqs=4, --swap-space=0]
      - op: add
        path: /spec/template/spec/headGroupSpec/template/spec/containers/0/resources
        value: {requests: {cpu: 200m, memory: 3500Mi}}
      - op: add
        path: /spec/template/spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value: {requests: {cpu: 200m, memory: 2500Mi}}
      # vLLM starts one process for each GPU that Ray knows of, so each pod claims to have one.
      - op: add
        path: /spec/template/spec/headGroupSpec/rayStartParams/num-gpus
        value: "1"
      - op: add
        path: /spec/template/spec/workerGroupSpecs/0/rayStartParams/num-gpus
        value: "1"
      - op: add
        path: /spec/template/spec/headGroupSpec/rayStartParams/object-store-memory
        value: "300000000"
      - op: add
        path: /spec/template/spec/workerGroupSpecs/0/rayStartParams/object-store-memory
        value: "300000000"
  - target: {kind: Service}
    patch: |
      - {op: add, path: /metadata/name, value: smol}
      - {op: add, path: /spec/selector/model.aibrix.ai~1name, value: smol}
