# shellcheck shell=bash
# Set-up shared by the project's scripts, which source this from the root of the checkout.

readonly BUILD_PACKAGES=(g++ cmake ninja-build pkg-config libre2-dev libisal-dev libfmt-dev libcli11-dev
  nlohmann-json3-dev libhwy-dev libsimdjson-dev libsodium-dev libarchive-dev libsqlite3-dev libprotozero-dev
  libncurses-dev
  libbz2-dev liblz4-dev liblzma-dev libzstd-dev nettle-dev zlib1g-dev) # This row lets libarchive link statically.
# What CMake needs for the tests and the benchmarks.
readonly TEST_PACKAGES=(libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev)

# What the tests that need neither torch nor a browser run, and what the others run. mmengine's OpenCV needs libgl1.
readonly FAST_TEST_PROGRAMS=(iproute2 nftables iperf3 openmpi-bin zsh fish git python3)
readonly OTHER_TEST_PROGRAMS=(chromium fonts-liberation libgl1 libglib2.0-0)

say() { echo "paceline: $*" >&2; }

# Runs a command, and prints the time that it took under the name $1, unless it had next to nothing to do.
timed() {
  local TIMEFORMAT="paceline: $1 took %0R s, with %0U + %0S s of CPU time" start=$SECONDS status
  time {
    "${@:2}"
    status=$?
    ((SECONDS - start > 1)) || TIMEFORMAT=
  }
  return "$status"
}

# Installs those of the Debian packages that are missing. On other systems CMake says what it lacks.
need_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    as_root=(sudo)
    if ! command -v sudo >/dev/null; then
      say "as root, run: apt-get install ${missing[*]}"
      exit 2
    fi
  fi
  say "installing ${missing[*]}"
  # Parts of the set-up run side by side, and apt fails rather than waits for another.
  (
    flock 8
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  ) 8</etc/apt >/dev/null </dev/null
}

# Brings build/bin/paceline up to date. Arguments go to CMake. Prints nothing if there is nothing to do.
# shellcheck disable=SC2120
build_product() (
  folder=${BUILD_FOLDER:-build}
  read -ra targets <<<"${BUILD_TARGET:-paceline}"
  mkdir -p "$folder"
  # Several copies of ./paceline may start at once, one for each host or task.
  exec 9>"$folder/.lock"
  flock 9
  # A newer list of packages may name one that is missing.
  if [[ ! -f $folder/build.ninja || scripts/lib.sh -nt $folder/build.ninja ]] || (($#)); then
    need_packages "${BUILD_PACKAGES[@]}"
    cmake -S . -B "$folder" -G Ninja "$@" >/dev/null </dev/null
  fi
  [[ -f $folder/last-build.log ]] || say "building in $folder; the first time takes a few minutes"
  if ! ninja -C "$folder" "${targets[@]}" >"$folder/last-build.log" 2>&1 </dev/null; then
    grep -v '^\[' "$folder/last-build.log" >&2
    exit 2
  fi
)

# The same with the tests, through a cache. The tests of installing compile the same source, and find it there.
build_with_tests() {
  need_packages ccache "${TEST_PACKAGES[@]}"
  BUILD_TARGET=all build_product -DPACELINE_TESTS=ON \
    "-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_BASEDIR=$PWD;CCACHE_CONFIGPATH=$PWD/cmake/ccache.conf;ccache"
}

# The same in build-asan or build-tsan, as $1 says.
build_sanitized() {
  need_packages clang libclang-rt-dev llvm "${TEST_PACKAGES[@]}"
  BUILD_FOLDER=build-$1 build_product -DCMAKE_CXX_COMPILER=clang++ -DPACELINE_SANITIZE="$1" -DPACELINE_TESTS=ON
}

conda_client() { command -v micromamba || command -v mamba || command -v conda || true; }

pip_install() {
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-user "$@"
}

need_deepspeed() {
  cmp -s requirements-deepspeed.txt .venv/deepspeed/requirements-deepspeed.txt && return
  say "installing DeepSpeed into .venv/deepspeed"
  rm -rf .venv/deepspeed
  pip_install --no-deps --target .venv/deepspeed --requirement requirements-deepspeed.txt
  cp requirements-deepspeed.txt .venv/deepspeed/
}

# For benchmarks, since the lab's hosts reach nothing.
need_distilgpt2() {
  .venv/bin/python -c 'import huggingface_hub as hub
hub.snapshot_download("distilbert/distilgpt2", local_dir="build/distilgpt2", allow_patterns=["*.json", "*.txt", "model.safetensors"])'
}

need_python_packages() {
  local program install=(pip_install --prefix "$PWD/.venv")
  # Conda's Python would prefer what is in ~/.local.
  export PYTHONNOUSERSITE=1
  if ! cmp -s requirements-dev.txt .venv/requirements-dev.txt; then
    say "installing the packages of requirements-dev.txt into .venv"
    "${install[@]}" --requirement requirements-dev.txt
    cp requirements-dev.txt .venv/
  fi
  # Pip leaves out a package that Python finds elsewhere, such as beside torch, and so its program too.
  for program in mypy py-spy ruff; do
    [[ -x .venv/bin/$program ]] ||
      "${install[@]}" --ignore-installed --no-deps --constraint requirements-dev.txt "$program"
  done
}

# Makes .venv: on a torch that is already there, else on conda-forge's CPU build, else on pip's.
need_python() {
  local client
  if ! .venv/bin/python -c 'import importlib.util as u; assert u.find_spec("torch")' 2>/dev/null; then
    rm -rf .venv
    client=$(conda_client)
    if python3 -c 'import torch' 2>/dev/null; then
      say "making .venv on the torch of $(command -v python3)"
      python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
      python3 -m venv --system-site-packages .venv
      # A venv made from another does not inherit its packages.
      python3 -c 'import pathlib, torch; print(pathlib.Path(torch.__file__).parents[1])' \
        >"$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/torch.pth"
    elif [[ $client ]]; then
      say "installing Python and torch for CPUs from conda-forge into .venv"
      "$client" create --yes --quiet --prefix "$PWD/.venv" --override-channels --channel conda-forge \
        python=3.12 pytorch-cpu pip >&2
    else
      say "installing torch with pip into .venv; it is several GB"
      need_packages python3 python3-venv
      python3 -m venv .venv
      .venv/bin/python -m pip install --quiet torch
    fi
  fi
  need_python_packages
  # For `import paceline`.
  echo "$PWD/python" >"$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/paceline.pth"
}

# Sets `python` to that of .venv if there is one, and else to one with only what `scripts/test --fast` needs.
need_fast_python() {
  local venv=build/fast-venv
  if [[ -x .venv/bin/python ]]; then
    need_python_packages
    venv=.venv
  elif ! cmp -s requirements-dev.txt $venv/requirements-dev.txt; then
    say "installing pytest into $venv"
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -m venv $venv
    $venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint requirements-dev.txt \
      jsonschema-rs markdown-it-py msgspec pytest pytest-xdist
    cp requirements-dev.txt $venv/
  fi
  # shellcheck disable=SC2034
  python=$venv/bin/python
}

set_up_fast_tests() {
  need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" ccache "${FAST_TEST_PROGRAMS[@]}"
  build_with_tests
  need_fast_python
}

# Torch is installed while the compiler runs.
set_up_tests() {
  export PYTHONNOUSERSITE=1 # A background job's own export is lost.
  {
    timed "installing Python's packages" need_python
    need_deepspeed
  } &
  timed "installing the system's packages" need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" ccache \
    "${FAST_TEST_PROGRAMS[@]}" "${OTHER_TEST_PROGRAMS[@]}"
  timed building build_with_tests
  wait "$!"
}

# Sets `clang_release` to the ending of clang-tidy's name. Older releases also walk the system's headers, and take twice
# as long.
need_linters() {
  need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" clang-format git shellcheck
  clang_release=-22
  apt-cache show "clang-tidy$clang_release" &>/dev/null || clang_release=
  need_packages "clang$clang_release" "clang-tidy$clang_release"
}
