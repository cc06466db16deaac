find_package(nlohmann_json REQUIRED)

salicon_folder(tools/tuning salicon_ir salicon_toolchain)
target_link_libraries(salicon_tools_tuning PRIVATE nlohmann_json::nlohmann_json)
# The JSON library takes far longer to optimise than a tuning file takes to read.
set_source_files_properties(tuning_file.cpp PROPERTIES COMPILE_OPTIONS -O0)
