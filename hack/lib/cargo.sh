# shellcheck shell=bash disable=SC2154 # base.sh sets $cache and $repo
# Builds go to the cache, so that a fresh clone does not compile every dependency again.

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$cache/target}")
export CARGO_TARGET_DIR

# Call before cargo. Cargo judges our own crates by modification time, so it would take what another
# checkout built for this one's. The inode tells a new clone from an old one at the same path.
claim_target() {
  local stamp=$CARGO_TARGET_DIR/rayfleet-checkout checkout manifest packages=()
  have cargo || die "cargo is not on PATH. Install Rust with rustup, then open a new shell"
  cd "$repo" || exit
  checkout="$repo $(stat --format '%i %W' .)"
  [[ $(cat "$stamp" 2>/dev/null) != "$checkout" ]] || return 0
  if [[ -e $stamp ]]; then
    say "$CARGO_TARGET_DIR was last used by another checkout; dropping its builds of our crates"
    while read -r manifest; do
      packages+=(--package "$(sed -n '/^name = /{s/.*"\(.*\)".*/\1/p;q}' "$manifest")")
    done < <(sources -name Cargo.toml -path './*/*')
    quietly cargo clean --locked "${packages[@]}"
    quietly cargo clean --locked --release "${packages[@]}"
  fi
  mkdir -p "$CARGO_TARGET_DIR"
  echo "$checkout" >"$stamp"
}
