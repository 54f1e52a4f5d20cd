# shellcheck shell=bash disable=SC2154,SC2034 # hack/demo sets $dir, $namespace and $timeout, and show_vllm or show_stand_in sets $fleet
# What the demo does with either of its fleets, on whichever cluster.

fleets=rayclusterfleets.orchestration.aibrix.ai
replica_sets=rayclusterreplicasets.orchestration.aibrix.ai
clusters=rayclusters.ray.io

k() { kubectl --kubeconfig "$dir/kubeconfig" --cache-dir "$dir/kubectl-cache" --namespace "$namespace" "$@"; }
indent() { sed 's/^./    &/'; }
show_fleet() {
  "$CARGO_TARGET_DIR/debug/kubectl-rayfleet" status "$fleet" --kubeconfig "$dir/kubeconfig" --namespace "$namespace" | indent
}

await_client() { k wait --for condition=Ready --timeout "${timeout}s" pod/client >/dev/null; }

# Sets $requests, and succeeds if some were answered and none was lost.
read_requests() {
  requests=$(k logs client --request-timeout 20s 2>/dev/null |
    awk '{ n[$1]++ } END { printf "%d answered, %d failed, %d cut", n["ok"], n["failed"], n["cut"] }') || true
  [[ $requests == [1-9]*", 0 failed, 0 cut" ]]
}

end_load() {
  local requests
  step "Letting the last requests end, and counting"
  k exec client -- bash -c 'kill -USR1 1'
  k wait --for 'jsonpath={.status.phase}=Succeeded' --timeout "${timeout}s" pod/client >/dev/null
  read_requests || die "requests were lost: $requests"
  echo "    $requests"
  k delete pod client >/dev/null
}

# Sets $progress, and succeeds once the rollout is complete.
read_progress() {
  local fields generation observed desired total updated available terminating pods
  local path='{.metadata.generation},{.status.observedGeneration},{.spec.replicas},{.status.replicas}'
  path+=',{.status.updatedReplicas},{.status.availableReplicas},{.status.terminatingReplicas}'
  progress="the API server does not answer"
  fields=$(k get "$fleets" "$fleet" --request-timeout 20s -o "jsonpath=$path") || return
  IFS=, read -r generation observed desired total updated available terminating <<<"$fields"
  pods=$(k get pods --selector ray.io/cluster --request-timeout 20s --no-headers 2>/dev/null |
    awk '{ split($2, n, "/"); print ($3 != "Running" ? $3 : n[1] == n[2] ? "ready" : "starting") }' |
    sort | uniq -c | awk '{ printf "%s%s %s", (NR > 1 ? ", " : ""), $1, $2 }')
  progress="clusters: ${updated:-0} updated, ${available:-0} available, ${terminating:-0} terminating; pods: ${pods:-none}"
  ((observed == generation && total == desired && updated == desired && available == desired && terminating == 0))
}

await_rollout() {
  local started=$SECONDS progress requests shown='' shown_at=0 complete=false
  until [[ $complete == true ]]; do
    check_programs
    if read_progress; then complete=true; fi
    if [[ $progress != "$shown" ]] || ((SECONDS - shown_at >= 15)); then
      read_requests || [[ $requests != "0 answered, 0 failed"* ]] || requests=''
      printf '    %3d s  %s\n' $((SECONDS - started)) "$progress${requests:+; requests: $requests}"
      shown=$progress shown_at=$SECONDS
    fi
    ((SECONDS - started < timeout)) || die "the fleet did not become ready in $timeout s"
    [[ $complete == true ]] || sleep 1
  done
  echo
  show_fleet
}
