#!/usr/bin/env bash
# Trains the digit classifier from a C program, and writes the result back into an ONNX file.
#
#   examples/digits/from_scratch.sh OUTDIR      with saliconc, and a python with PyTorch, on PATH
set -euo pipefail

if (($# != 1)); then
  echo "usage: examples/digits/from_scratch.sh OUTDIR" >&2
  exit 2
fi
here=$(dirname "$0")
out=$1
mkdir -p "$out"

python "$here/from_scratch.py" "$out"
saliconc "$out/untrained.onnx" -o "$out/liblearner.so" \
  --dim batch=32 --loss cross-entropy --train adamw --mode train \
  --entry eval --dim batch=1
# shellcheck disable=SC2016 # The loader expands $ORIGIN.
cc -std=c11 -Wall -Wextra -Werror "$here/from_scratch.c" -I"$out" -L"$out" -llearner \
  -Wl,-rpath,'$ORIGIN' -o "$out/from_scratch"
"$out/from_scratch" "$out/digits.bin" "$out/trained.safetensors"
saliconc export "$out/untrained.onnx" "$out/trained.safetensors" -o "$out/trained.onnx"
