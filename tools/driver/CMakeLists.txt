find_package(nlohmann_json REQUIRED)

salicon_library(salicon_driver
  assumption.cpp compiler.cpp dimensions.cpp local_gpu.cpp report.cpp summary.cpp targets.cpp text.cpp)
target_link_libraries(salicon_driver
  PUBLIC salicon_frontend salicon_link
  PRIVATE salicon_passes salicon_backend salicon_runtime_cpu nlohmann_json::nlohmann_json
          ${CMAKE_DL_LIBS})
# The JSON library takes far longer to optimise than a report takes to write.
set_source_files_properties(report.cpp PROPERTIES COMPILE_OPTIONS -O0)
