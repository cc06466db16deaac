# What several folders use. LLVM and ONNX are found by the folders that may see them.

# pip does not go through the Makefile, so the set-up is done from here. Conda brings its own.
if(SKBUILD AND EXISTS "$ENV{CONDA_PREFIX}/lib/cmake/ONNX")
  set(SALICON_CONDA_PREFIX $ENV{CONDA_PREFIX})
  list(PREPEND CMAKE_PREFIX_PATH ${SALICON_CONDA_PREFIX})
elseif(SKBUILD)
  set(setup ${CMAKE_COMMAND} -E env --unset=PYTHONPATH ${PROJECT_SOURCE_DIR}/tools/setup.sh)
  execute_process(COMMAND ${setup} build COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${setup} prefix OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(PREPEND CMAKE_PREFIX_PATH ${prefix})
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# Optional: without the toolkit there is no simulator, and the CPU target still works.
find_package(CUDAToolkit QUIET)
