# A fleet that serves through rollouts, with a stand-in for vLLM that needs no GPU and no model.
#
#   kubectl apply -k deploy/examples/stand-in
resources: [fleet.yaml, ../client]
configMapGenerator:
  - name: stand-in
    files: [server.py]
    options: {disableNameSuffixHash: true}
