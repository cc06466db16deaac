find_package(ZLIB REQUIRED)

salicon_library(salicon_tensor_files npy.cpp tensor_file.cpp zip.cpp)
target_link_libraries(salicon_tensor_files PUBLIC salicon_ir PRIVATE salicon_frontend ZLIB::ZLIB)
