# What the scripts share. Source it; it sets $project, $build and $cache.
# shellcheck shell=bash disable=SC2034

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${STFS_BUILD:-$project/build}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/safetensors-fs

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Installs those of these Debian packages that are missing. Elsewhere it can only list them.
need_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu; install your system's equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing${as_root:+ with sudo}: ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
    apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2 || say "could not update the package lists; trying those that are here"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# The system's Python, which sees the system's packages even when another one is first on PATH.
system_python() {
  if [[ -x /usr/bin/python3 ]]; then /usr/bin/python3 "$@"; else python3 "$@"; fi
}

# Makes sure that the environment $cache/venv has the packages of scripts/requirements/NAME.txt.
# Further arguments go to pip.
need_python_packages() {
  local list=$project/scripts/requirements/$1.txt installed=$cache/venv/$1.txt
  cmp -s "$list" "$installed" && return
  need_packages python3-venv
  [[ -x $cache/venv/bin/pip ]] || system_python -m venv "$cache/venv"
  say "installing Python packages into $cache/venv: $(xargs <"$list")"
  "$cache/venv/bin/pip" install --quiet --disable-pip-version-check -r "$list" "${@:2}" >&2
  cp "$list" "$installed"
}

need_build_packages() {
  need_packages g++ cmake ninja-build pkg-config fuse3 libfuse3-dev libsimdjson-dev libfmt-dev \
    libhwy-dev libcli11-dev libxxhash-dev libssl-dev zlib1g-dev libgtest-dev libgmock-dev lowdown \
    rapidjson-dev libutf8proc-dev libpcre2-dev libcurl4-openssl-dev libdeflate-dev
}

# Configures $build, if that is new or there are CMake options in $@.
configure() {
  [[ $# -eq 0 && -e $build/build.ninja ]] ||
    cmake -S "$project" -B "$build" -G Ninja --log-level=WARNING "$@"
}

# The GPU path needs only CUDA's headers, and NVIDIA publishes those on PyPI too.
need_cuda_headers() {
  [[ -e ${CUDA_HOME:-/usr/local/cuda}/include/cuda.h ]] && return
  need_python_packages cuda
  CUDA_HOME=$(echo "$cache"/venv/lib/python3*/site-packages/nvidia/cuda_runtime)
  export CUDA_HOME
}
