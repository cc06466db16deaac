find_package(rapidcheck REQUIRED)
salicon_test(passes_test cases_test.cpp graph_passes_test.cpp memory_test.cpp parameters_test.cpp
             place_buffers_test.cpp plan_test.cpp raise_composites_test.cpp sensitivity_test.cpp)
target_link_libraries(passes_test PRIVATE salicon_passes salicon_frontend rapidcheck)
set_source_files_properties(cases_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            SALICON_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
