# The load generator's program, for the client pods of the stand-in and vllm examples.
configMapGenerator:
  - name: client
    files: [client.py]
    options: {disableNameSuffixHash: true}
