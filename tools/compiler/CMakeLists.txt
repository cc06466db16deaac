find_package(nlohmann_json REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_compiler ${sources})
target_link_libraries(salicon_compiler PUBLIC salicon_report salicon_passes salicon_backend salicon_tools_tuning
  salicon_tools_repack ${CMAKE_DL_LIBS} PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(library_description.cpp PROPERTIES
  COMPILE_DEFINITIONS SALICON_VERSION="${PROJECT_VERSION}")
