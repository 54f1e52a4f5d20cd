# shellcheck shell=bash disable=SC2154 # base.sh sets $hack
# Builds images while the script compiles.

background_job=''

# prepare_node_in_background IMAGE...
prepare_node_in_background() {
  # Not in the background, where a compile error would stop the package manager half-way.
  "$hack/tools" --node
  in_background build_images "$@"
}

build_images() {
  local image
  for image; do "$hack/image" "$image"; done
}

in_background() {
  # In a process group of its own, so that all of it can be stopped.
  set -m
  "$@" </dev/null >/dev/null &
  background_job=$!
  set +m
}

await_background() {
  local status=0
  [[ -z $background_job ]] || wait "$background_job" || status=$?
  background_job=''
  return "$status"
}

stop_background() {
  [[ -z $background_job ]] || kill -- "-$background_job" 2>/dev/null || true
  await_background || true
}
