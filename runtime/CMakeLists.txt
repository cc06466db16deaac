# The C code inside every library, as one archive a target. saliconc embeds the archives, and also
# the sources, which it compiles when it has no archive for the target.
file(GLOB common CONFIGURE_DEPENDS core/*.c checkpoint/*.c)

function(salicon_runtime target)
  add_library(salicon_runtime_${target} STATIC ${common} ${ARGN})
  target_include_directories(salicon_runtime_${target} PUBLIC ${PROJECT_SOURCE_DIR})
  # backend/toolchain/runtime_files.cpp passes the same options.
  target_compile_definitions(salicon_runtime_${target} PRIVATE _GNU_SOURCE)
  target_compile_options(salicon_runtime_${target} PRIVATE -O2 -g0 -fPIC -fvisibility=hidden
    -fstack-clash-protection)
  set_target_properties(salicon_runtime_${target} PROPERTIES
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/runtime OUTPUT_NAME ${target})
endfunction()

salicon_runtime(cpu cpu/device.c cpu/pool.c cpu/processor.c cpu/quota.c)

# saliconc compiles this for each processor that it links for.
salicon_lint_only(salicon_runtime_glibc glibc/newer.c)

if(CUDAToolkit_FOUND)
  file(GLOB cuda CONFIGURE_DEPENDS cuda/*.c)
  salicon_runtime(cuda ${cuda})
  target_include_directories(salicon_runtime_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

  # saliconc compiles these for each library that calls cuDNN. This build only checks them.
  find_path(cudnn_include cudnn_graph.h PATHS ${CUDAToolkit_INCLUDE_DIRS})
  if(cudnn_include)
    add_library(salicon_runtime_cudnn OBJECT cudnn/choice.c cudnn/library.c cudnn/operation.c)
    target_compile_definitions(salicon_runtime_cudnn PRIVATE _GNU_SOURCE)
    target_include_directories(salicon_runtime_cudnn PRIVATE ${PROJECT_SOURCE_DIR})
    target_include_directories(salicon_runtime_cudnn SYSTEM PRIVATE
      ${CUDAToolkit_INCLUDE_DIRS} ${cudnn_include})
  endif()
endif()
