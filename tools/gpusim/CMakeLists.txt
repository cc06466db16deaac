# The stand-in driver takes its names and types from the toolkit's cuda.h.
if(NOT CUDAToolkit_FOUND)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gpusim SHARED ${sources})
salicon_unity(gpusim)
target_include_directories(gpusim PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(gpusim SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gpusim PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# Lane loops must vectorise, and must round exactly where the PTX does.
target_compile_options(gpusim PRIVATE
  -O2 -ftree-vectorize -fno-math-errno -fno-trapping-math -ffp-contract=off -Wno-psabi
  -fno-semantic-interposition)
# The products in an mma are exact in fp32, so fusing them changes nothing but the speed.
set_source_files_properties(instructions/matrix.cpp instructions/tiles.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

target_link_options(gpusim PRIVATE
  LINKER:--no-undefined LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(gpusim PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(salicon_tools gpusim)
