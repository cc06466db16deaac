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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_frontend ${sources})
# <sys/mman.h> defines MAP_TYPE, which ONNX's parser has as a name.
set_source_files_properties(onnx/mapped_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(salicon_frontend SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_frontend
  PUBLIC salicon_ir PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf LLVMSupport)
