cmake_minimum_required(VERSION 3.26)
project(Salicon VERSION 0.1.0 LANGUAGES C CXX)

include(tools/cmake/Options.cmake)
include(tools/cmake/Sanitizers.cmake)
include(tools/cmake/Dependencies.cmake)
include(tools/cmake/Targets.cmake)

# Everything a user needs, and none of the tests.
add_custom_target(salicon_tools)
add_custom_target(salicon_tests)
enable_testing()

foreach(folder ir frontend passes runtime backend tools/options tools/report tools/tuning
    tools/repack tools/compiler tools/specialize tools/tensor_files tools/saliconc tools/gpusim
    tools/fuzz/files runtime/ort tools/packaging)
  add_subdirectory(${folder})
endforeach()
# Python could not load a sanitised extension.
if(NOT SALICON_SANITIZE)
  add_subdirectory(runtime/python)
endif()
if(SALICON_TESTS)
  find_package(GTest REQUIRED)
  add_subdirectory(tools/bench/cost_model)
  foreach(folder ir frontend passes runtime tools/compiler tools/gpusim)
    add_subdirectory(tests/${folder})
  endforeach()
endif()
