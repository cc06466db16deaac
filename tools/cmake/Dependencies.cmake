# What several folders use. LLVM and ONNX are found by the folders that may see them.
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(GTest REQUIRED)

# Optional: without the toolkit there is no simulator, and the CPU target still works.
find_package(CUDAToolkit QUIET)
