# shellcheck shell=bash disable=SC2154,SC2034 # shares its variables with hack/demo and demo-fleet.sh
# The demo's steps with a stand-in for vLLM.

stand_in=$repo/deploy/examples/stand-in

show_stand_in() {
  fleet=stand-in
  step "Applying deploy/examples/stand-in: 2 Ray clusters, each a head and a worker, with a stand-in for vLLM"
  apply_stand_in
  await_rollout
  run_job v1
  if [[ $mode != simulated ]]; then
    step "Starting a steady load on its Service: 12 requests at a time, each 4 s long and needing head and worker"
    k apply -f "$stand_in/client.yaml" | indent
    await_client
  fi

  step "Rolling out APP_VERSION=v2. Each old cluster loses its traffic, and finishes its requests before it goes"
  set_version v2
  await_rollout
  step "Scaling down to one cluster"
  k scale "$fleets" "$fleet" --replicas 1 | indent
  await_rollout
  [[ $mode == simulated ]] || end_load
  run_job v2
}

apply_stand_in() {
  if [[ $mode == node ]]; then
    k apply --kustomize "$stand_in" | indent
    return
  fi
  echo "    the controllers cannot reach the pods from here, so a probe and a fixed drain take the metrics' place"
  k create configmap "$fleet" --from-file "$stand_in/server.py" | indent
  k apply --kustomize "$repo/deploy/examples/client" | indent
  sed -e '/metricsPort:\|stallSeconds:/d' -e 's/drainSeconds: .*/drainSeconds: 15/' \
    -e 's|^\( *\)volumeMounts:|\1readinessProbe: {httpGet: {path: /metrics, port: 8000}, periodSeconds: 2}\n&|' \
    "$stand_in/fleet.yaml" | k apply -f - | indent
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
  [[ $mode != simulated ]] || return 0
  step "Running a Ray job that needs both nodes of a cluster"
  cluster=$(cluster_at "$1")
  head=$(pods_of "$cluster,ray.io/node-type=head")
  echo "    on cluster $cluster"
  k exec --stdin "$head" --container ray -- python - <"$hack/lib/demo_job.py" | tee "$dir/job.out" | indent ||
    die "the Ray job failed"
  used=$(sed -n "s/^part .* ran on pod \(.*\) at $1 .*/\1/p" "$dir/job.out" | sort -u | grep -cxFf <(pods_of "$cluster")) || true
  ((used == 2)) || die "the job should have run on 2 pods of $cluster at $1, and ran on $used"
}
