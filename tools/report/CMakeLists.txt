find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_report ${sources})
target_link_libraries(salicon_report
  PUBLIC salicon_frontend salicon_options salicon_package
  PRIVATE salicon_passes nlohmann_json::nlohmann_json)
# The JSON library takes far longer to optimise than a report takes to write.
set_source_files_properties(outline_json.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The report's page, as a string literal.
file(READ report_page.html page)
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report_page.html)
target_include_directories(salicon_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
