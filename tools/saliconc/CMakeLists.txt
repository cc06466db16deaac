find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(saliconc ${sources})
salicon_unity(saliconc)
target_link_libraries(saliconc
  PRIVATE salicon_compiler salicon_specialize salicon_tensor_files CLI11::CLI11 nlohmann_json::nlohmann_json
    ${CMAKE_DL_LIBS})
# LLVM's package names optional libraries that saliconc never calls.
target_link_options(saliconc PRIVATE LINKER:--as-needed)
# CLI11 takes far longer to optimise than a command line takes to parse.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS SALICON_VERSION="${PROJECT_VERSION}")
set_source_files_properties(console/messages.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_dependencies(salicon_tools saliconc)
