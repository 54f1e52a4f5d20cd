apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: qwen
spec:
  selector:
    # The fleet's serving.labels. A template's label, such as app, would also select workers and draining heads.
    matchLabels:
      model.aibrix.ai/name: qwen
  targetPorts:
    - number: 8000
  endpointPickerRef:
    name: qwen-picker
    port: {number: 9002}
