find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
add_subdirectory(link)

# The helpers that head every CUDA source, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cuda/prelude.cuh)
file(READ cuda/prelude.cuh prelude)
file(CONFIGURE OUTPUT cuda/prelude.inc CONTENT "R\"cuda(@prelude@)cuda\"\n" @ONLY)

file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cpp)
set(llvm_sources
  cpu/arithmetic.cpp cpu/dot_product.cpp cpu/emit.cpp cpu/index_scope.cpp cpu/translate.cpp
  cpu/vector_math.cpp)
salicon_library(salicon_backend
  code.cpp
  cudnn/cudnn.cpp cudnn/match.cpp
  schedule/lines.cpp schedule/matrix_product.cpp schedule/reader.cpp schedule/section.cpp
  schedule/writer.cpp
  cpu/attention.cpp cpu/choose.cpp cpu/loops.cpp cpu/rows.cpp cpu/runs.cpp cpu/transform.cpp
  cpu/vector_tiles.cpp cpu/winograd_cost.cpp ${llvm_sources}
  ${cuda_sources})

llvm_map_components_to_libnames(llvm_libraries Passes X86CodeGen AArch64CodeGen)
target_include_directories(salicon_backend PRIVATE ${PROJECT_BINARY_DIR})
target_include_directories(salicon_backend SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_backend PUBLIC salicon_ir PRIVATE ${llvm_libraries})
