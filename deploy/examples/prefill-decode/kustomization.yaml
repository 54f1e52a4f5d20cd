# Prefill and decode as two fleets behind one InferencePool. This has been run only with simulated pods: no vLLM,
# KV transfer, sidecar or gateway has been part of it.
#
# The image of ../vllm/gpu also needs the package nixl. Put the name of llm-d's routing sidecar in
# decode/kustomization.yaml. Then:
#
#   kubectl apply -k deploy/examples/prefill-decode
resources: [prefill, decode, ../inference-pool]
