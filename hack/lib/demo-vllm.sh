# shellcheck shell=bash disable=SC2154,SC2034 # shares its variables with hack/demo and demo-fleet.sh
# The demo's steps with real vLLM.

show_vllm() {
  local arguments=/spec/template/spec/headGroupSpec/template/spec/containers/0/args
  fleet=vllm
  step "Applying deploy/examples/vllm/cpu: a Ray head and a worker, which each load half of $model"
  k apply --kustomize "$repo/deploy/examples/vllm/cpu" | indent
  await_rollout
  step "Asking the model, through its Service"
  ask_model "What is the capital of France?"

  step "Starting a steady load: 3 streaming chat completions at a time, with no retries"
  k apply --kustomize "$repo/deploy/examples/vllm/client" | indent
  await_client
  step "Rolling out a new vLLM flag. The old cluster serves while the new one loads, and then finishes its requests"
  k patch "$fleets" "$fleet" --type json --patch "[{\"op\": \"add\", \"path\": \"$arguments/-\", \"value\": \"--seed=1\"}]" | indent
  await_rollout
  step "Asking the new cluster"
  ask_model "What is the largest planet?"
  end_load
}

ask_model() {
  local head outcome
  head=$(k get pods --selector ray.io/node-type=head -o 'jsonpath={.items[0].metadata.name}')
  # The node's rules for a Service follow its endpoints by a moment.
  k exec "$head" -- timeout 60 bash -c 'until : 2>/dev/null </dev/tcp/smol/8000; do sleep 1; done' 2>/dev/null ||
    die "the Service smol does not reach the model"
  echo "    Question: $1"
  outcome=$(k exec --stdin "$head" -- python - smol --ask "$1" <"$repo/deploy/examples/client/client.py") ||
    die "the model did not answer: $outcome"
  echo "    Answer:   ${outcome#ok }"
}
