find_package(CLI11 REQUIRED)

add_executable(saliconc
  bench.cpp command_line.cpp comparison.cpp compile.cpp departure.cpp doctor.cpp entry_flags.cpp
  export.cpp flag_values.cpp inputs.cpp inspect.cpp main.cpp onnxruntime.cpp operators.cpp run.cpp
  session.cpp simulator.cpp stored_value.cpp test_folder.cpp training_flags.cpp verify.cpp
  words.cpp)
target_link_libraries(saliconc
  PRIVATE salicon_driver salicon_tensor_files CLI11::CLI11 ${CMAKE_DL_LIBS})
# LLVM's package names optional libraries that saliconc never calls.
target_link_options(saliconc PRIVATE LINKER:--as-needed)
# CLI11 takes far longer to optimise than a command line takes to parse.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS SALICON_VERSION="${PROJECT_VERSION}")
add_dependencies(salicon_tools saliconc)
