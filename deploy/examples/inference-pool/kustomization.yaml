# An InferencePool over the fleet of ../vllm/gpu. It needs the CRD of the Gateway API Inference Extension, and an
# endpoint picker behind the Service qwen-picker. This has not been run behind a gateway.
#
#   kubectl apply -k deploy/examples/vllm/gpu
#   kubectl apply -k deploy/examples/inference-pool
resources: [pool.yaml]
