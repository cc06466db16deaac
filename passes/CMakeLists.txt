file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_passes ${sources})
target_link_libraries(salicon_passes PUBLIC salicon_ir)
