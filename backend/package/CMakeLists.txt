file(GLOB sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_package ${sources})
target_include_directories(salicon_package SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_package PUBLIC salicon_toolchain PRIVATE LLVMSupport)
