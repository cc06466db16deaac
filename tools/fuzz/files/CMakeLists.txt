# A libFuzzer program for each reader of files. They need SALICON_SANITIZE.
if(NOT SALICON_SANITIZE)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  salicon_lint_only(fuzzers_for_lint ${sources})
  target_include_directories(fuzzers_for_lint SYSTEM PRIVATE
    $<FILTER:$<TARGET_PROPERTY:salicon_frontend,INCLUDE_DIRECTORIES>,EXCLUDE,^${PROJECT_SOURCE_DIR}$>)
  target_compile_definitions(fuzzers_for_lint PRIVATE
    $<TARGET_PROPERTY:salicon_frontend,COMPILE_DEFINITIONS>)
  return()
endif()
add_custom_target(salicon_fuzzers)

# salicon_fuzzer(NAME LIBRARY [SOURCES...]): NAME.cpp as the program fuzz/NAME.
function(salicon_fuzzer name library)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness ${library})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(salicon_fuzzers fuzz_${name})
endfunction()

add_library(fuzz_harness OBJECT harness.cpp mappings.cpp)
target_link_libraries(fuzz_harness PUBLIC salicon_ir)
target_link_options(fuzz_harness INTERFACE LINKER:--wrap=mmap,--wrap=munmap)

# Coverage of the mutator would only slow it.
salicon_library(fuzz_model_mutator mutate_model.cpp)
target_compile_options(fuzz_model_mutator PRIVATE -fno-sanitize=all)
target_include_directories(fuzz_model_mutator SYSTEM PRIVATE
  $<TARGET_PROPERTY:salicon_frontend,INCLUDE_DIRECTORIES>)
target_compile_definitions(fuzz_model_mutator PRIVATE
  $<TARGET_PROPERTY:salicon_frontend,COMPILE_DEFINITIONS>)

salicon_fuzzer(importer "$<LINK_LIBRARY:WHOLE_ARCHIVE,fuzz_model_mutator>;salicon_frontend")
salicon_fuzzer(npy salicon_tensor_files)
salicon_fuzzer(npz salicon_tensor_files)
salicon_fuzzer(tensor_proto salicon_frontend)
salicon_fuzzer(library salicon_package)
salicon_fuzzer(weights salicon_runtime_cpu)
salicon_fuzzer(safetensors salicon_runtime_cpu)
salicon_fuzzer(cache_entry salicon_toolchain)
salicon_fuzzer(control_groups salicon_runtime_cpu)
target_link_options(fuzz_control_groups PRIVATE LINKER:--wrap=fopen)
