# `make sanitize` and `make fuzz-files` build with this option, in a folder of their own.
option(SALICON_SANITIZE "Build with ASan, UBSan and libFuzzer's coverage. Needs Clang." OFF)
if(NOT SALICON_SANITIZE)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "SALICON_SANITIZE needs Clang, for libFuzzer")
endif()

add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
  -fno-omit-frame-pointer -gline-tables-only)
# An index past a vector's size is an error even where it is within its capacity.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# The warnings are chosen for GCC.
add_compile_options(-Wno-error)
add_link_options(-fsanitize=address,undefined)

# A shared library takes the sanitizers' functions from the program that loads it.
function(allow_undefined_symbols target)
  if(TARGET ${target})
    target_link_options(${target} PRIVATE LINKER:-z,undefs)
  endif()
endfunction()
cmake_language(DEFER CALL allow_undefined_symbols gpusim)
