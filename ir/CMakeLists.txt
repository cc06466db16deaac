file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_ir ${sources})

# The evaluator folds all of a model's weights.
file(GLOB evaluator_sources CONFIGURE_DEPENDS eval/*.cpp)
set_source_files_properties(${evaluator_sources} PROPERTIES COMPILE_OPTIONS -O3)
