salicon_test(runtime_test pool_test.cpp quota_test.cpp)
target_link_libraries(runtime_test PRIVATE salicon_runtime_cpu Threads::Threads)

# tools/dev/lint.py compiles the models whose headers these include.
file(GLOB programs CONFIGURE_DEPENDS programs/*.c ../support/*.c)
salicon_lint_only(programs_for_lint ${programs})
target_include_directories(programs_for_lint SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/tests/models)
