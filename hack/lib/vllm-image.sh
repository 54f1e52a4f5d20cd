# shellcheck shell=bash disable=SC2154 # base.sh sets $cache and $hack, and hack/image sets $root and $work
# An image with vLLM for the CPU, built from its official source release, and a model at /model.

vllm_version=0.11.0
vllm_image=localhost/rayfleet/vllm-cpu:$vllm_version
vllm_packages=/opt/vllm/lib/python3.11/site-packages
default_model=HuggingFaceTB/SmolLM2-135M-Instruct

has_avx2() { grep -qw avx2 /proc/cpuinfo; }

# The memory that is free, or a container's limit if that is less.
available_memory_gib() {
  {
    awk '$1 == "MemAvailable:" { print int($2 / 2^20) }' /proc/meminfo
    cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null |
      awk '/^[0-9]+$/ { printf "%.0f\n", int($1 / 2^30) }' || true
  } | sort -n | sed -n 1p
}

# Prints why two clusters of vLLM, as in a rollout, cannot run on this machine's node, or nothing.
why_no_vllm() {
  local needed_gib=14 available_gib
  available_gib=$(available_memory_gib)
  if ! has_avx2; then
    echo "vLLM needs an x86-64 processor with AVX2"
  elif ((available_gib < needed_gib)); then
    echo "vLLM needs $needed_gib GiB of memory, and $available_gib GiB are available"
  fi
}

vllm_image_config() {
  local variables=(
    PATH=/opt/vllm/bin:/usr/bin:/bin
    HF_HUB_OFFLINE=1 VLLM_NO_USAGE_STATS=1 RAY_USAGE_STATS_ENABLED=0
    # One thread for each of two workers, on any core.
    OMP_NUM_THREADS=1 'VLLM_CPU_OMP_THREADS_BIND=all|all'
    # In GiB. The default is 4 for each worker.
    VLLM_CPU_KVCACHE_SPACE=1
    # Tensors pass through Ray's object store, as NCCL needs GPUs.
    VLLM_USE_RAY_COMPILED_DAG_CHANNEL_TYPE=shm
    # The image has no compiler for torch.compile to call.
    TORCHDYNAMO_DISABLE=1
  )
  printf '{"Env": [%s], "Cmd": ["bash"], "WorkingDir": "/"}' "$(printf '"%s", ' "${variables[@]}" | sed 's/, $//')"
}

# Fills $root with Debian and, in /opt/vllm, Python, PyTorch, Ray and vLLM.
recipe_vllm() {
  local python=$work/python compiler=$work/compiler source=$work/source base
  # vLLM sets few upper bounds, so its dependencies are those of the week of its release.
  local install=(env UV_CACHE_DIR="$work/uv" UV_SYSTEM_CERTS=1 PATH="$python/bin:$PATH"
    uv pip install --python "$python" --exclude-newer 2025-10-10)
  debian procps &
  base=$!

  # PyPI's PyTorch comes with gigabytes of CUDA.
  with_progress "vLLM 1/5: installing Python and PyTorch" run_conda create "$python" python=3.11 pip uv libnuma \
    'pytorch-cpu=2.8.0=cpu_mkl*' 'torchvision=0.23.0=cpu*' numpy=2.2
  # This machine's own compiler may link against a newer C library than the image has.
  with_progress "vLLM 2/5: installing a compiler" run_conda create "$compiler" gxx_linux-64=13 sysroot_linux-64=2.28
  with_progress "vLLM 3/5: installing its source and dependencies" install_vllm_dependencies
  # Only the AVX-512 kernels need oneDNN, which CMake would clone from GitHub.
  with_progress "vLLM 4/5: compiling its AVX2 kernels" env MAX_JOBS=2 CMAKE_BUILD_TYPE=Release \
    VLLM_TARGET_DEVICE=cpu VLLM_CPU_DISABLE_AVX512=true \
    CC="$compiler/bin/x86_64-conda-linux-gnu-gcc" CXX="$compiler/bin/x86_64-conda-linux-gnu-g++" \
    CPATH="$python/include" LIBRARY_PATH="$python/lib" LDFLAGS=-Wl,-rpath,/opt/vllm/lib \
    "${install[@]}" --no-deps --no-build-isolation "$source"
  wait "$base"
  with_progress "vLLM 5/5: moving it into the image" move_python_into_image
}

install_vllm_dependencies() {
  # Triton is for GPUs.
  echo 'triton; sys_platform == "never"' >"$work/overrides"
  "${install[@]}" 'setuptools<80' setuptools-scm wheel 'cmake<4' ninja &&
    "$python/bin/pip" download --no-cache-dir --no-deps --no-binary vllm --no-build-isolation --dest "$work" "vllm==$vllm_version" &&
    tar --extract --file "$work/vllm-$vllm_version"*.tar.gz --one-top-level="$source" --strip-components=1 &&
    "${install[@]}" --overrides "$work/overrides" -r "$source/requirements/common.txt" numba==0.61.2 'ray[default]==2.49.2'
}

move_python_into_image() {
  local script
  mv "$python" "$root/opt/vllm" || return
  # Loading an image takes time by the byte, and none of this is used once vLLM is compiled.
  rm -rf "$root"/opt/vllm/{include,share/{doc,man},bin/uv*} "$root$vllm_packages"/{cmake,ray/jars,ray/cpp,torch/include}
  # Their first lines name the folder in which they were installed.
  for script in ray vllm; do sed -i '1c #!/opt/vllm/bin/python' "$root/opt/vllm/bin/$script" || return; done
  # Otherwise every pod would compile these as it starts. Some files are for newer Pythons, and fail.
  chroot "$root" /opt/vllm/bin/python -m compileall -qq -x '/(tests?|ray/(data|rllib|serve|train|tune))/' "$vllm_packages" || true
}

# model_folder NAME|FOLDER: prints the folder with the model's files, downloading them if need be.
model_folder() {
  local folder=$1
  if [[ ! -d $folder ]]; then
    [[ $1 =~ ^[[:alnum:]][[:alnum:]._-]*/[[:alnum:]][[:alnum:]._-]*$ ]] ||
      die "the model '$1' is neither a folder nor a Hugging Face name such as $default_model"
    folder=$cache/models/$1
    [[ -d $folder ]] || download_model "$1" "$folder"
  fi
  [[ -f $folder/config.json && -n $(find -L "$folder" -maxdepth 1 -name '*.safetensors') ]] ||
    die "the model '$1' has no config.json or no .safetensors file; choose one in Hugging Face's format"
  [[ -f $folder/chat_template.jinja ]] || grep -qs '"chat_template"' "$folder/tokenizer_config.json" ||
    die "the model '$1' has no chat template, so it cannot be asked a question; choose an instruction-tuned one"
  realpath "$folder"
}

# download_model NAME FOLDER: FOLDER appears only once it is whole.
download_model() {
  local client=$cache/huggingface-client
  "$hack/tools"
  lock model "another download of a model"
  [[ ! -d $2 ]] || return 0
  [[ -x $client/bin/hf ]] || quietly python3 -m pip install --upgrade --target "$client" 'huggingface_hub==0.35.*'
  with_progress "downloading the model $1 from Hugging Face" env PYTHONPATH="$client" HF_HUB_DISABLE_TELEMETRY=1 \
    "$client/bin/hf" download "$1" --local-dir "$2.partial" --exclude '*/*' \
    --include '*.json' '*.safetensors' '*.jinja' '*.model' '*.txt'
  rm -rf "$2.partial/.cache"
  mv "$2.partial" "$2"
}

# build_vllm_image NAME|FOLDER: prints the archive's path. vLLM is a layer of its own, so that another
# model, or an edit of the plugin, does not build it again.
build_vllm_image() {
  local model recipe layer contents archive
  has_avx2 || die "vLLM for the CPU needs an x86-64 processor with AVX2"
  model=$(model_folder "$1")
  recipe=$(declare -f debian recipe_vllm install_vllm_dependencies move_python_into_image | cksum)
  layer=$cache/images/vllm-$vllm_version-${recipe%% *}.layer
  contents=$({
    echo "$layer $model"
    vllm_image_config
    cat "$hack"/lib/cpu-on-ray/*.{py,toml}
    find -L "$model" -maxdepth 1 -type f -printf '%P %s %T@\n' | sort
  } | cksum)
  archive=$cache/images/vllm-$vllm_version-${contents%% *}.tar
  build_once "$layer" "vLLM $vllm_version for the CPU; this takes 5 to 10 minutes, once" pack_vllm_layer
  build_once "$archive" "$vllm_image with the model $1" pack_vllm_image "$layer" "$model"
  echo "$archive"
}

pack_vllm_layer() {
  recipe_vllm
  pack_layer "$root" "$1"
}

# pack_vllm_image ARCHIVE VLLM-LAYER MODEL-FOLDER
pack_vllm_image() {
  local layer=$2 model=$3
  mkdir "$root/model"
  find -L "$model" -maxdepth 1 -type f -exec cp --no-preserve=mode --target-directory "$root/model" {} +
  cp -r "$hack/lib/cpu-on-ray" "$work/plugin" # a build writes beside its source
  quietly python3 -m pip install --no-deps --target "$root$vllm_packages" "$work/plugin"
  pack_layer "$root" "$work/model.layer"
  pack_layers "$vllm_image" "$(vllm_image_config)" "$1" "$layer" "$work/model.layer"
}
