#!/usr/bin/env bash
# Installs what is missing to build, test or lint Salicon on Debian or Ubuntu.
#
#   tools/setup.sh build|test          the second includes the first
#   tools/setup.sh test-all|lint       each includes both of those, as bench and sanitize do
#   tools/setup.sh packages            what the .deb needs, besides the build
#   tools/setup.sh prefix              prints the folder that holds the Python tools and ONNX
#   tools/setup.sh clang               prints the release of Clang that lint and sanitize use
#
# Only system packages need root. Everything else goes in a cache outside the checkout.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${SALICON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/salicon}
venv=$cache/venv

onnx_version=1.24.0
onnx_sha256=71c1e22aaca5228f64475bdc6b0ae95b71156967fcc0a0792df23ec186d46350

build_packages=(g++ ccache ninja-build python3-venv python3-dev llvm-19-dev zlib1g-dev
  libzstd-dev libprotobuf-dev protobuf-compiler libcli11-dev libfmt-dev nlohmann-json3-dev libzip-dev
  libgtest-dev libgmock-dev librapidcheck-dev)
# The cross compiler and the emulator test libraries for other processors than this one.
test_packages=(binutils qemu-user)
[[ $(uname -m) == x86_64 ]] && test_packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)

say() { echo "setup: $*" >&2; }

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu; make sure that you have the equivalents of: $*"
    return
  fi
  local missing=() package as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing system packages, which needs root: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs a dependency group of pyproject.toml, again whenever the groups change.
install_python_group() {
  local stamp=$venv/.installed-$1 wanted
  wanted=$(sed -n '/^\[dependency-groups\]/,/^$/p' "$root/pyproject.toml" | sha256sum)
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  say "installing the '$1' Python packages of pyproject.toml into $venv"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet 'pip>=25.1'
  "$venv/bin/pip" install --quiet --no-compile --group "$root/pyproject.toml:$1"
  echo "$wanted" >"$stamp"
}

# Distributions ship an ONNX too old to read today's exports, so build the pinned source. Half
# of each file's time goes on the same headers, which a unity build reads once for many.
install_onnx() {
  local stamp=$venv/.installed-onnx-$onnx_version work=$cache/onnx-build notices=$venv/share/doc/onnx
  [[ -f $stamp && -d $notices ]] && return
  say "building ONNX $onnx_version into $venv (once, a minute or two)"
  rm -rf "$work"
  "$venv/bin/pip" download --quiet --no-deps --no-binary onnx --dest "$work" "onnx==$onnx_version"
  echo "$onnx_sha256  $work/onnx-$onnx_version.tar.gz" | sha256sum --check --quiet
  tar -xzf "$work/onnx-$onnx_version.tar.gz" -C "$work"
  {
    "$venv/bin/cmake" -S "$work/onnx-$onnx_version" -B "$work/build" -G Ninja \
      -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE='-O1 -DNDEBUG' \
      -DCMAKE_INSTALL_PREFIX="$venv" -DPython3_EXECUTABLE="$venv/bin/python" \
      -DPython_EXECUTABLE="$venv/bin/python" -DONNX_GEN_PB_TYPE_STUBS=OFF \
      -DONNX_USE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 &&
      "$venv/bin/cmake" --build "$work/build" --parallel "$(nproc)" --target install
  } >"$work/log" 2>&1 || {
    tail -n 30 "$work/log" >&2
    say "building ONNX failed; the whole log is $work/log"
    exit 1
  }
  install -D -m 644 -t "$notices" "$work/onnx-$onnx_version"/LICENSE
  rm -rf "$work"
  touch "$stamp"
}

# Libraries for older drivers are built with CUDA 12's nvcc, so the slow tests try one.
install_cuda_12() {
  local prefix=$cache/cuda12
  [[ -x $prefix/bin/nvcc ]] && return
  say "installing CUDA 12's nvcc from conda-forge into $prefix"
  "$venv/bin/python" "$root/tools/dev/conda_install.py" "$prefix" 'cuda-nvcc-impl 12.*'
}

# The slow tests run libraries in a root with the oldest glibc that they serve.
install_old_glibc() {
  local prefix=$cache/glibc-2.28
  [[ -d $prefix/conda-meta || $(uname -m) != x86_64 ]] && return
  say "installing glibc 2.28 from conda-forge into $prefix"
  "$venv/bin/python" "$root/tools/dev/conda_install.py" "$prefix" 'sysroot_linux-64 2.28.*'
}

# The provider is built with the headers of the oldest release that it serves, and tested with that
# release's library too. All else builds without them.
install_onnxruntime() {
  local prefix=$venv/onnxruntime
  [[ -d $prefix/share/doc/onnxruntime-cpp ]] && return
  say "installing onnxruntime 1.24 from conda-forge into $prefix"
  "$venv/bin/python" "$root/tools/dev/conda_install.py" "$prefix" 'onnxruntime-cpp 1.24.* *cpu' ||
    say "that failed, so the provider for onnxruntime will not be built"
}

setup_build() {
  install_packages "${build_packages[@]}"
  install_python_group build
  install_onnx
  install_onnxruntime
}

setup_test() {
  setup_build
  install_packages "${test_packages[@]}"
  install_python_group test
}

setup_packages() {
  setup_build
  install_packages dpkg-dev file
}

setup_test_all() {
  setup_test
  setup_packages
  install_packages debootstrap man-db
  # A browser tests the HTML report. Ubuntu has no package of this name.
  if apt-cache show chromium >/dev/null 2>&1; then install_packages chromium fonts-dejavu-core; fi
  install_python_group test-all
  install_cuda_12
  install_old_glibc
}

setup_bench() {
  setup_test
  install_python_group bench
}

clang_release() {
  if apt-cache show clang-tidy-22 >/dev/null 2>&1; then echo 22; else echo 19; fi
}

setup_sanitize() {
  setup_test
  install_packages "clang-$(clang_release)" "libclang-rt-$(clang_release)-dev"
}

setup_lint() {
  setup_test
  install_packages clang-format-19 "clang-tidy-$(clang_release)" "libclang-rt-$(clang_release)-dev"
  install_python_group lint
}

case ${1:-} in
  prefix) echo "$venv" ;;
  clang) clang_release ;;
  build | test | test-all | bench | sanitize | lint | packages) "setup_${1/-/_}" ;;
  *)
    echo "usage: tools/setup.sh build|test|test-all|bench|sanitize|lint|packages|prefix|clang" >&2
    exit 2
    ;;
esac
