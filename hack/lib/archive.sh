# shellcheck shell=bash
# Image archives, made without Docker.

# pack_image ROOT NAME CONFIG-JSON ARCHIVE: one layer, uncompressed because that loads fastest.
pack_image() {
  local parts=$4.parts digest architecture
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) architecture=$(uname -m) ;;
  esac
  mkdir -p "$parts"
  tar --create --numeric-owner --file "$parts/layer.tar" --directory "$1" .
  digest=$(openssl dgst -sha256 -r "$parts/layer.tar")
  # Buildah builds on an image only if its history accounts for every layer.
  printf '{"architecture": "%s", "os": "linux", "config": %s, "history": [{"created": "1970-01-01T00:00:00Z"}],
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' "$architecture" "$3" "${digest%% *}" >"$parts/config.json"
  printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$2" >"$parts/manifest.json"
  tar --create --file "$4" --directory "$parts" manifest.json config.json layer.tar
  rm -r "$parts"
}

# archive_image_name ARCHIVE: the first name in a Docker-format archive.
archive_image_name() {
  tar --extract --to-stdout --file "$1" manifest.json | tr -d ' \n' | sed -n 's/.*"RepoTags":\["\([^"]*\)".*/\1/p'
}

# full_image_name NAME: as the kubelet spells it when it asks containerd.
full_image_name() {
  local name=$1
  [[ $name == */* ]] || name=library/$name
  [[ ${name%%/*} == *[.:]* || ${name%%/*} == localhost ]] || name=docker.io/$name
  [[ ${name##*/} == *:* ]] || name+=:latest
  echo "$name"
}
