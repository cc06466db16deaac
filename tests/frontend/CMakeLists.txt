file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
salicon_test(frontend_test ${sources})
target_link_libraries(frontend_test PRIVATE salicon_frontend)
