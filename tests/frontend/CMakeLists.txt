salicon_test(frontend_test files_test.cpp import_test.cpp refusals_test.cpp shapes_test.cpp)
target_link_libraries(frontend_test PRIVATE salicon_frontend)
