# shellcheck shell=bash disable=SC2154 # hack/demo sets $dir, $namespace and $mode
# What the demo does with its fleet, on whichever cluster.

fleet=stand-in
example=$repo/deploy/examples/stand-in
fleets=rayclusterfleets.orchestration.aibrix.ai
replica_sets=rayclusterreplicasets.orchestration.aibrix.ai
clusters=rayclusters.ray.io

k() { kubectl --kubeconfig "$dir/kubeconfig" --cache-dir "$dir/kubectl-cache" --namespace "$namespace" "$@"; }
indent() { sed 's/^./    &/'; }
show_fleet() {
  "$CARGO_TARGET_DIR/debug/kubectl-rayfleet" status "$fleet" --kubeconfig "$dir/kubeconfig" --namespace "$namespace" | indent
}

apply_fleet() {
  if [[ $mode == node ]]; then
    k apply --kustomize "$example" | indent
    return
  fi
  echo "    the controllers cannot reach the pods from here, so a probe and a fixed drain take the metrics' place"
  k create configmap "$fleet" --from-file "$example/server.py" --from-file "$example/client.py" | indent
  sed -e '/metricsPort:\|stallSeconds:/d' -e 's/drainSeconds: .*/drainSeconds: 15/' \
    -e 's|^\( *\)volumeMounts:|\1readinessProbe: {httpGet: {path: /metrics, port: 8000}, periodSeconds: 2}\n&|' \
    "$example/fleet.yaml" | k apply -f - | indent
}

start_load() {
  k apply -f "$example/client.yaml" | indent
  k wait --for condition=Ready --timeout "$1s" pod/client >/dev/null
}

# Sets $requests, and succeeds if some were answered and none was lost.
read_requests() {
  requests=$(k logs client --request-timeout 20s 2>/dev/null |
    awk '{ n[$1]++ } END { printf "%d answered, %d failed, %d cut", n["ok"], n["failed"], n["cut"] }') || true
  [[ $requests == [1-9]*", 0 failed, 0 cut" ]]
}

end_load() {
  local requests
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

# await_rollout SECONDS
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
    ((SECONDS - started < $1)) || die "the fleet did not become ready in $1 s"
    [[ $complete == true ]] || sleep 1
  done
  echo
  show_fleet
}

set_version() {
  local group patch=''
  for group in headGroupSpec workerGroupSpecs/0; do
    patch+=",{\"op\": \"replace\", \"value\": \"$1\","
    patch+=" \"path\": \"/spec/template/spec/$group/template/spec/containers/0/env/0/value\"}"
  done
  k patch "$fleets" "$fleet" --type json --patch "[${patch#,}]" | indent
}

# Prints a cluster of the revision whose template has APP_VERSION set to $1.
cluster_at() {
  local version='{.spec.template.spec.headGroupSpec.template.spec.containers[0].env[0].value}' hash
  hash=$(k get "$replica_sets" -o "jsonpath={range .items[*]}$version {.metadata.labels.pod-template-hash}{'\n'}{end}" |
    sed -n "s/^$1 //p")
  [[ -n $hash ]] || die "the fleet has no ReplicaSet at $1"
  k get "$clusters" --selector "pod-template-hash=$hash" -o 'jsonpath={.items[0].metadata.name}'
}

pods_of() { k get pods --selector "ray.io/cluster=$1" -o "jsonpath={range .items[*]}{.metadata.name}{'\n'}{end}"; }

# run_job VERSION
run_job() {
  local cluster head used
  cluster=$(cluster_at "$1")
  head=$(pods_of "$cluster,ray.io/node-type=head")
  echo "    on cluster $cluster"
  k exec --stdin "$head" --container ray -- python - <"$hack/lib/demo_job.py" | tee "$dir/job.out" | indent ||
    die "the Ray job failed"
  used=$(sed -n "s/^part .* ran on pod \(.*\) at $1 .*/\1/p" "$dir/job.out" | sort -u | grep -cxFf <(pods_of "$cluster")) || true
  ((used == 2)) || die "the job should have run on 2 pods of $cluster at $1, and ran on $used"
}
