# Keeps the cpu overlay's model under streaming load, and logs how each request ends.
#
#   kubectl apply -k deploy/examples/vllm/client
resources: [../../client, pod.yaml]
images:
  - {name: vllm, newName: localhost/rayfleet/vllm-cpu, newTag: 0.11.0}
