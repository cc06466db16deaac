# The plug-in execution provider. It takes onnxruntime's headers, and links nothing of it.
find_path(onnxruntime_include onnxruntime_ep_c_api.h
  PATH_SUFFIXES onnxruntime/include/onnxruntime/core/session onnxruntime/core/session onnxruntime)
if(NOT onnxruntime_include)
  message(WARNING "onnxruntime's headers were not found, so the provider will not be built")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(salicon_ort MODULE ${sources})
salicon_unity(salicon_ort)
target_include_directories(salicon_ort PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(salicon_ort SYSTEM PRIVATE ${onnxruntime_include})
target_compile_definitions(salicon_ort PRIVATE
  ORT_API_MANUAL_INIT SALICON_VERSION="${PROJECT_VERSION}")
target_compile_options(salicon_ort PRIVATE -fvisibility=hidden)
target_link_libraries(salicon_ort PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(salicon_tools salicon_ort)
salicon_lint_only(ort_example_for_lint ${PROJECT_SOURCE_DIR}/examples/onnxruntime/main.c)
target_include_directories(ort_example_for_lint SYSTEM PRIVATE ${onnxruntime_include})
install(TARGETS salicon_ort DESTINATION lib)
