# gpusim_skip(NAME REASON): a test that says why it did not run. Under CI=true it fails.
function(gpusim_skip name reason)
  add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${reason}'; test \"$CI\" != true && exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

if(NOT TARGET gpusim OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  gpusim_skip(gpusim_test "nvcc was not found")
  return()
endif()

# gpusim_fatbin(TEST NAME NVCC_FLAGS...): builds kernels/NAME.cu for TEST to load.
function(gpusim_fatbin test name)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${name}.cu)
  add_custom_command(OUTPUT ${name}.fatbin
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --fatbin --no-compress -std=c++17 ${ARGN}
      -I${PROJECT_SOURCE_DIR} -MD -MF ${name}.d -o ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin ${source}
    DEPENDS ${source} DEPFILE ${name}.d VERBATIM)
  target_sources(${test} PRIVATE ${name}.fatbin)
endfunction()

# gpusim_suite(NAME SOURCES...): a test program, run once for each build of the lane loops.
function(gpusim_suite name)
  salicon_test(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE gpusim_harness)
  foreach(vectors baseline avx2)
    add_test(NAME ${name}_${vectors} COMMAND ${name})
    set_tests_properties(${name}_${vectors} PROPERTIES ENVIRONMENT SALICON_SIM_VECTORS=${vectors})
  endforeach()
endfunction()

salicon_library(gpusim_harness harness.cpp)
target_link_libraries(gpusim_harness PUBLIC gpusim GTest::gmock)
target_compile_definitions(gpusim_harness PRIVATE FATBIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

gpusim_suite(gpusim_test arithmetic_test.cpp counters_test.cpp cub_test.cpp driver_test.cpp
  faults_test.cpp hazards_test.cpp hopper_hazards_test.cpp hopper_test.cpp instructions_test.cpp
  streams_test.cpp threads_test.cpp)
find_package(nlohmann_json REQUIRED)
target_link_libraries(gpusim_test PRIVATE nlohmann_json::nlohmann_json)
gpusim_fatbin(gpusim_test arithmetic -arch=compute_80)
gpusim_fatbin(gpusim_test cub -arch=compute_80)
gpusim_fatbin(gpusim_test threads -arch=compute_80)
gpusim_fatbin(gpusim_test versions -gencode=arch=compute_80,code=[sm_80,compute_80]
  -gencode=arch=compute_90,code=compute_90)

# CUTLASS comes as a Python package. Not caching the search lets a later configure find it.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND "/lib/python*/site-packages/cutlass_library/source/include"
  OUTPUT_VARIABLE cutlass_patterns)
file(GLOB cutlass_hints ${cutlass_patterns})
find_path(cutlass_include cutlass/cutlass.h PATHS ${cutlass_hints} NO_CACHE)
if(NOT cutlass_include)
  gpusim_skip(gpusim_cutlass_test "the nvidia-cutlass package is not installed")
  return()
endif()
gpusim_suite(gpusim_cutlass_test cutlass_test.cpp)
gpusim_fatbin(gpusim_cutlass_test cutlass -arch=compute_80 --expt-relaxed-constexpr
  -isystem ${cutlass_include})

add_executable(gpusim_throughput EXCLUDE_FROM_ALL throughput.cpp)
target_link_libraries(gpusim_throughput PRIVATE gpusim_harness)
add_dependencies(gpusim_throughput gpusim_cutlass_test)
