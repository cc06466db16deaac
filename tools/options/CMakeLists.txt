file(GLOB sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_options ${sources})
target_link_libraries(salicon_options PUBLIC salicon_ir PRIVATE salicon_package salicon_backend_cuda_tile salicon_runtime_cpu ${CMAKE_DL_LIBS})
