add_executable(salicon-estimate estimate.cpp)
target_link_libraries(salicon-estimate PRIVATE salicon_backend_cuda salicon_ir)
