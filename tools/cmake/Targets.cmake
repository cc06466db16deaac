# salicon_unity(NAME): compiles each folder of a target's sources as a few translation units. Most
# of a small file's time goes on its headers and their templates, so this is several times quicker.
# A source with options of its own is still compiled alone.
function(salicon_unity name)
  get_target_property(sources ${name} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    math(EXPR count_${folder} "${count_${folder}} + 1")
    math(EXPR batch "(${count_${folder}} - 1) / 18")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}${batch})
  endforeach()
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# salicon_library(NAME SOURCES...): a static library whose headers are included from the root.
function(salicon_library name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC fmt::fmt)
  salicon_unity(${name})
endfunction()

# salicon_folder(FOLDER [LIBRARIES...]): the sources of one folder, but not of those within it, as
# the library salicon_ir_graph for ir/graph. It uses the libraries, and is added to `folders`.
function(salicon_folder folder)
  string(REPLACE / _ name salicon_${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  salicon_library(${name} ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  set(folders ${folders} ${name} PARENT_SCOPE)
endfunction()

# salicon_test(NAME SOURCES...): a GoogleTest program that ctest runs.
function(salicon_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  salicon_unity(${name})
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(salicon_tests ${name})
endfunction()

# salicon_lint_only(NAME SOURCES...): gives clang-tidy the commands for sources that are built
# elsewhere, by a test or with the sanitizers.
function(salicon_lint_only name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endfunction()
