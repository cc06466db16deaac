find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
add_subdirectory(toolchain)
add_subdirectory(package)

# The helpers that head every CUDA source, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cuda/emit/prelude.cuh)
file(READ cuda/emit/prelude.cuh prelude)
file(CONFIGURE OUTPUT cuda/emit/prelude.inc CONTENT "R\"cuda(@prelude@)cuda\"\n" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.cpp cpu/*.cpp cuda/*.cpp)
salicon_library(salicon_backend code.cpp ${sources})

llvm_map_components_to_libnames(llvm_libraries Passes X86CodeGen AArch64CodeGen)
target_include_directories(salicon_backend PRIVATE ${PROJECT_BINARY_DIR})
target_include_directories(salicon_backend SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_backend PUBLIC salicon_ir PRIVATE ${llvm_libraries})
