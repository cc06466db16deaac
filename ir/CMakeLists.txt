find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)

salicon_folder(ir/support)
salicon_folder(ir/expr salicon_ir_support)
salicon_folder(ir/types salicon_ir_expr)
salicon_folder(ir/kernel salicon_ir_types)
salicon_folder(ir/graph salicon_ir_types)
salicon_folder(ir/graph/text salicon_ir_graph)
salicon_folder(ir/verify salicon_ir_graph_text)
salicon_folder(ir/eval salicon_ir_graph_text)
salicon_folder(ir/plan salicon_ir_graph_text)
add_library(salicon_ir INTERFACE)
target_link_libraries(salicon_ir INTERFACE ${folders})

target_include_directories(salicon_ir_support SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_ir_support PRIVATE LLVMSupport)
# The evaluator folds all of a model's weights.
target_compile_options(salicon_ir_eval PRIVATE -O3)
