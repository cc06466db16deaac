# ONNX asks for protobuf's own CMake package, which Debian does not ship. CMake's module defines
# the same target, so answer the request with that.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  set(Protobuf_USE_STATIC_LIBS ON)
  find_package(Protobuf MODULE REQUIRED)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/protobuf-config.cmake "")
endif()
find_package(ONNX 1.22 REQUIRED)
# Only for the UTF-16 in its support library.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)

salicon_folder(frontend/shapes salicon_ir)
salicon_folder(frontend/node salicon_frontend_shapes)
salicon_folder(frontend/control_flow salicon_frontend_node)
salicon_folder(frontend/ops/standard salicon_frontend_control_flow)
salicon_folder(frontend/ops/ml salicon_frontend_ops_standard)
salicon_folder(frontend/ops/microsoft salicon_frontend_ops_standard)
salicon_folder(frontend/ops/custom salicon_frontend_node)
salicon_folder(frontend/onnx salicon_frontend_node)
salicon_folder(frontend/boundary salicon_frontend_onnx)
salicon_folder(frontend/importer salicon_frontend_onnx salicon_frontend_ops_ml salicon_frontend_ops_microsoft
  salicon_frontend_ops_custom)
salicon_folder(frontend salicon_frontend_boundary salicon_frontend_importer)

# The operators' importers do not see protobuf.
foreach(library salicon_frontend_onnx salicon_frontend_importer salicon_frontend)
  target_link_libraries(${library} PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
endforeach()
target_include_directories(salicon_frontend_onnx SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_frontend_onnx PRIVATE LLVMSupport)
# <sys/mman.h> defines MAP_TYPE, which ONNX's parser has as a name.
set_source_files_properties(onnx/mapped_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
