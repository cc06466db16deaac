find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_specialize ${sources})
target_include_directories(salicon_specialize SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_specialize
  PUBLIC salicon_compiler PRIVATE LLVMSupport nlohmann_json::nlohmann_json)
