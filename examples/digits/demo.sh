#!/usr/bin/env bash
# Compiles the digit classifier for both targets, links each library into classify.c, and runs it.
#
#   examples/digits/demo.sh OUTDIR      with saliconc on PATH
set -euo pipefail

if (($# != 1)); then
  echo "usage: examples/digits/demo.sh OUTDIR" >&2
  exit 2
fi
here=$(dirname "$0")
out=$1
sample=$here/sample.pgm
unsupported=3 # classify's exit status on a machine that cannot run its library

build() {
  local folder=$out/$1
  mkdir -p "$folder"
  saliconc "$here/digits.onnx" --target "$1" -o "$folder/libdigits.so"
  # shellcheck disable=SC2016 # The loader expands $ORIGIN.
  cc -std=c11 -Wall -Wextra -Werror "$here/classify.c" -I"$folder" -L"$folder" -ldigits \
    -Wl,-rpath,'$ORIGIN' -o "$folder/classify"
}

echo "== The sample, $sample"
awk 'NR > 4 {
  for (i = 1; i <= NF; i++) printf "%s", substr("  ..++####", 2 * int($i / 4) + 1, 2)
  print ""
}' "$sample"

printf '\n== CPU\n'
build cpu
answer=$("$out/cpu/classify" "$sample")
echo "On the CPU: $answer"

printf '\n== CUDA\n'
if ! command -v nvcc >/dev/null && [[ ! -x ${CUDA_HOME:-/nonexistent}/bin/nvcc ]]; then
  echo "CUDA was skipped: nvcc is not on PATH or under CUDA_HOME."
  exit 0
fi
build cuda
status=0
answer=$("$out/cuda/classify" "$sample" 2>&1) || status=$?
if ((status == 0)); then
  echo "On the GPU: $answer"
elif ((status == unsupported)); then
  echo "No GPU here can run the library, so the simulator runs it (${answer%%$'\n'*})."
  simulator=$(dirname "$(realpath "$(command -v saliconc)")")/../lib/gpusim/libcuda.so.1
  answer=$("$out/cuda/classify" "$sample" "$simulator")
  echo "On the simulator: $answer"
else
  echo "$answer" >&2
  exit "$status"
fi
