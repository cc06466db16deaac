# Debian's CMake package for libzip names programs that come in other packages.
find_library(LIBZIP_LIBRARY zip REQUIRED)
find_path(LIBZIP_INCLUDE_DIR zipconf.h REQUIRED)

salicon_library(salicon_tensor_files checkpoint.cpp npy.cpp tensor_file.cpp zip.cpp)
target_include_directories(salicon_tensor_files SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_link_libraries(salicon_tensor_files
  PUBLIC salicon_ir PRIVATE salicon_frontend salicon_runtime_cpu ${LIBZIP_LIBRARY})
