# shellcheck shell=bash
# Image archives, made without Docker.

# pack_image ROOT NAME CONFIG-JSON ARCHIVE: an image of one layer.
pack_image() {
  pack_layer "$1" "$4.layer"
  pack_layers "$2" "$3" "$4" "$4.layer"
  rm "$4.layer"
}

# pack_layer ROOT FILE: uncompressed, because that loads fastest.
pack_layer() { tar --create --numeric-owner --file "$2" --directory "$1" .; }

# pack_layers NAME CONFIG-JSON ARCHIVE LAYER...: the lowest layer comes first.
pack_layers() {
  local parts=$3.parts architecture layer digest files='' digests='' history=''
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) architecture=$(uname -m) ;;
  esac
  mkdir -p "$parts"
  for layer in "${@:4}"; do
    digest=$(openssl dgst -sha256 -r "$layer")
    digest=${digest%% *}
    ln -s "$(realpath "$layer")" "$parts/$digest.tar"
    files+=", \"$digest.tar\"" digests+=", \"sha256:$digest\""
    # Buildah builds on an image only if its history accounts for every layer.
    history+=', {"created": "1970-01-01T00:00:00Z"}'
  done
  printf '{"architecture": "%s", "os": "linux", "config": %s, "history": [%s], "rootfs": {"type": "layers", "diff_ids": [%s]}}' \
    "$architecture" "$2" "${history#, }" "${digests#, }" >"$parts/config.json"
  printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": [%s]}]' "$1" "${files#, }" >"$parts/manifest.json"
  (cd "$parts" && tar --create --dereference manifest.json config.json -- *.tar) >"$3"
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
