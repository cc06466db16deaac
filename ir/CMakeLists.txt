# Only for the edit distance in its support library.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_ir ${sources})
target_include_directories(salicon_ir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_ir PRIVATE LLVMSupport)

# The evaluator folds all of a model's weights.
file(GLOB evaluator_sources CONFIGURE_DEPENDS eval/*.cpp)
set_source_files_properties(${evaluator_sources} PROPERTIES COMPILE_OPTIONS -O3)
