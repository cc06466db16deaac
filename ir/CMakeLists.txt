file(GLOB evaluator_sources CONFIGURE_DEPENDS evaluator*.cpp evaluator/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernel/*.cpp)
salicon_library(salicon_ir
  builder.cpp composites.cpp contraction.cpp error.cpp expr.cpp expr_simplify.cpp graph.cpp
  opcode.cpp plan.cpp printer.cpp rewrite.cpp tensor.cpp type.cpp verifier.cpp view.cpp
  ${evaluator_sources} ${kernel_sources})
set_source_files_properties(${evaluator_sources} PROPERTIES COMPILE_OPTIONS -O3)
