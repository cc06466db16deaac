# Builds Salicon with no root and no system package:
#
#   conda env create --file environment.yml && conda activate salicon && pip install .
name: salicon
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cli11
  - cmake>=3.26
  - cuda-nvcc-impl
  - cxx-compiler
  - fmt
  - libonnx>=1.22
  - libprotobuf
  - libzip
  - llvmdev=19
  - ml_dtypes
  - ninja
  - nlohmann_json
  - numpy
  - onnxruntime-cpp>=1.24
  - pip
  - python>=3.10
  - zlib
  - zstd
