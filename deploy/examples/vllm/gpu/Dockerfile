# vLLM's image has no Ray. The probes that raycluster-controller injects also need Ray's dashboard agent, which
# only ray[default] has. Ray 2.56.1 is the version that this vLLM tests itself with.
FROM vllm/vllm-openai:v0.35.0
RUN python3 -m pip install --no-cache-dir "ray[default]==2.56.1"
