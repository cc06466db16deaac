salicon_test(runtime_test pool_test.cpp quota_test.cpp)
target_link_libraries(runtime_test PRIVATE salicon_runtime_cpu Threads::Threads)
