# shellcheck shell=bash disable=SC2154 # base.sh sets $cache and $repo, and hack/image sets $root
# The controllers' images, built from their Dockerfiles on bases that are made here.

# Stands in for the public Rust image: a C compiler, and this machine's Rust and its trusted certificates.
recipe_builder() {
  local toolchain
  toolchain=$(rustc --print sysroot)
  debian gcc libc6-dev ca-certificates
  cp -r "$toolchain/bin" "$toolchain/lib" "$root/usr/local/"
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
  mkdir "$root/usr/local/cargo"
  if [[ -e ${CARGO_HOME:-$HOME/.cargo}/config.toml ]]; then cp "${CARGO_HOME:-$HOME/.cargo}/config.toml" "$root/usr/local/cargo/"; fi
}

# Stands in for the distroless image: the C libraries, and no program at all.
recipe_base() {
  local whole=$root.whole
  root=$whole debian libgcc-s1
  (cd "$whole" && find lib/ lib64/ \( -name 'ld-linux*' -o -name 'lib[cm].so.6' -o -name libgcc_s.so.1 \) \
    -exec cp --dereference --parents {} "$root" \; 2>/dev/null) || [[ -d $root/lib ]]
}

# build_controller NAME TAG ARCHIVE
build_controller() {
  local name=localhost/rayfleet/$1-controller:$2 base
  local buildah=(buildah --root "$cache/buildah/storage" --runroot "$cache/buildah/run")
  # Buildah keeps its cache mounts under this.
  export TMPDIR=$cache/buildah/tmp
  mkdir -p "$TMPDIR"
  "$hack/tools" --buildah
  for base in builder base; do
    base=$("$hack/image" "$base")
    quietly "${buildah[@]}" pull "docker-archive:$base"
  done
  say "building $name from Dockerfile.$1"
  quietly "${buildah[@]}" build --isolation chroot --pull-never --layers --file "$repo/Dockerfile.$1" --tag "$name" \
    --build-arg BUILDER_IMAGE=localhost/rayfleet/builder:local --build-arg BASE_IMAGE=localhost/rayfleet/base:local \
    --build-arg "VERSION=$2" "$repo"
  rm -f "$3"
  quietly "${buildah[@]}" push "$name" "docker-archive:$3:$name"
}
