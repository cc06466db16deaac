find_package(rapidcheck REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
salicon_test(ir_test ${sources})
target_link_libraries(ir_test PRIVATE salicon_ir rapidcheck)
