# shellcheck shell=bash disable=SC2154 # base.sh sets $cache and $repo
# The last release, built from this checkout's history, for the upgrade tier and the benchmark.

# The commit of the last release. Objects that it stored, and programs written against it, must keep working.
release=3b85fe7
release_folder=$cache/releases/$release
release_programs=(fleet-controller replicaset-controller raycluster-controller kubectl-rayfleet)

has_release() { git -C "$repo" cat-file -e "$release^{commit}" 2>/dev/null; }

# extract_release FOLDER
extract_release() {
  rm -rf "$1"
  mkdir -p "$1"
  git -C "$repo" archive "$release" | tar --extract --directory "$1"
}

# build_release FOLDER PROFILE: leaves the release's files in $release_folder/source, and its programs, built with
# Cargo's profile `dev` or `release`, in $release_folder/FOLDER.
build_release() (
  local programs=$release_folder/$1 profile=$2 name packages=()
  lock "release-$release" "another build of the release"
  [[ ! -d $programs ]] || exit 0
  say "building the release $release; this takes a few minutes, once"
  extract_release "$release_folder/source"
  cd "$release_folder/source" || exit
  for name in "${release_programs[@]}"; do packages+=(--package "$name"); done
  # In a target folder of its own, as its programs have the same names as today's.
  CARGO_TARGET_DIR=$release_folder/target CARGO_INCREMENTAL=0 cargo build --locked --profile "$profile" "${packages[@]}"
  mkdir -p "$programs.partial"
  (cd "$release_folder/target/${profile/dev/debug}" && cp "${release_programs[@]}" "$programs.partial")
  mv "$programs.partial" "$programs"
  rm -rf "$release_folder/target"
)

# The release's programs stand for anyone's that use our two libraries: they must compile against today's.
compile_release_against_libraries() (
  local folder=$release_folder/outside
  lock "release-$release" "another build of the release"
  extract_release "$folder"
  cd "$folder" || exit
  rm -r crates/ray-api crates/reconcile-kit
  ln -s "$repo" checkout
  # Today's lock file, so that the dependencies that are already compiled are used.
  cp "$repo/Cargo.lock" .
  sed -i -e 's|^members = .*|members = ["crates/*"]\nexclude = ["checkout"]|' -e '/^simulation\./d' \
    -e 's#path = "\(crates/\(ray-api\|reconcile-kit\)\)", version = "[^"]*"#path = "checkout/\1"#' Cargo.toml
  cargo check --workspace --all-targets
)
