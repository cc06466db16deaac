find_package(nlohmann_json REQUIRED)

salicon_library(salicon_driver
  assumption.cpp compiler.cpp depfile.cpp dimensions.cpp launch_sites.cpp library_description.cpp
  local_gpu.cpp memory_limit.cpp model_description.cpp outline_json.cpp progress.cpp report.cpp
  summary.cpp targets.cpp text.cpp training.cpp variables.cpp)
target_link_libraries(salicon_driver
  PUBLIC salicon_frontend salicon_link
  PRIVATE salicon_passes salicon_backend salicon_runtime_cpu nlohmann_json::nlohmann_json
          ${CMAKE_DL_LIBS})
# The JSON library takes far longer to optimise than a report takes to write.
set_source_files_properties(outline_json.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(library_description.cpp PROPERTIES
  COMPILE_DEFINITIONS SALICON_VERSION="${PROJECT_VERSION}")

# The report's page, as a string literal.
file(READ report_page.html page)
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report_page.html)
target_include_directories(salicon_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
