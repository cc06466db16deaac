#[[
find_package(Salicon) gives:

  Salicon::saliconc   the compiler
  Salicon::cpp        the C++ wrapper, <salicon/salicon.hpp>

  salicon_add_model(<target> <model.onnx> [STATIC] [NAME <name>] [TARGET auto|cuda|cpu]
                    [ARCH <arch>...] [PLUGINS <file>...] [OPTIONS <flags of saliconc>...])

Linking <target> links lib<name>.so, or lib<name>.a, and finds <name>.h. The name, which is also the
functions' prefix, defaults to the target's. The library is compiled again when the model, its
external weights, a plugin, a file in the options, the options or the compiler change.

Without ARCH the library is for this machine alone. For one that runs on any x86-64 server, with
the best kernels for each, give ARCH x86-64-v2 x86-64-v3 x86-64-v4.
]]
if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Salicon_FOUND FALSE)
  set(Salicon_NOT_FOUND_MESSAGE "Salicon needs CMake 3.20 or later")
  return()
endif()
cmake_policy(VERSION 3.20...3.31)

if(NOT TARGET Salicon::saliconc)
  get_filename_component(_salicon_prefix ${CMAKE_CURRENT_LIST_DIR}/../../.. REALPATH)
  add_executable(Salicon::saliconc IMPORTED GLOBAL)
  set_target_properties(Salicon::saliconc PROPERTIES
    IMPORTED_LOCATION ${_salicon_prefix}/bin/saliconc)
  add_library(Salicon::cpp INTERFACE IMPORTED GLOBAL)
  target_include_directories(Salicon::cpp INTERFACE ${_salicon_prefix}/include)
  target_compile_features(Salicon::cpp INTERFACE cxx_std_20)
  unset(_salicon_prefix)
endif()

function(salicon_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 arg STATIC "NAME;TARGET" "ARCH;PLUGINS;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "salicon_add_model does not take: ${arg_UNPARSED_ARGUMENTS}\n"
      "  try: put the flags of saliconc after OPTIONS")
  endif()
  if(NOT arg_NAME)
    set(arg_NAME ${target})
  endif()
  if(arg_TARGET)
    list(PREPEND arg_OPTIONS --target ${arg_TARGET})
  endif()
  foreach(arch IN LISTS arg_ARCH)
    list(PREPEND arg_OPTIONS --arch ${arch})
  endforeach()
  foreach(plugin IN LISTS arg_PLUGINS)
    list(APPEND arg_OPTIONS --plugin ${plugin})
  endforeach()
  get_filename_component(model "${model}" ABSOLUTE)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.salicon)
  if(arg_STATIC)
    set(library ${folder}/lib${arg_NAME}.a)
    add_library(${target} STATIC IMPORTED GLOBAL)
    target_link_libraries(${target} INTERFACE m pthread ${CMAKE_DL_LIBS})
  else()
    set(library ${folder}/lib${arg_NAME}.so)
    add_library(${target} SHARED IMPORTED GLOBAL)
    set_target_properties(${target} PROPERTIES IMPORTED_SONAME lib${arg_NAME}.so)
  endif()

  # An imported target's include folder must be there when the build is generated.
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${library} ${folder}/${arg_NAME}.h
    COMMAND Salicon::saliconc compile ${model} -o ${library} --depfile ${library}.d ${arg_OPTIONS}
    DEPENDS ${model} $<TARGET_FILE:Salicon::saliconc>
    DEPFILE ${library}.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling model ${target}"
    VERBATIM)
  add_custom_target(${target}_model ALL DEPENDS ${library})
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${library} INTERFACE_INCLUDE_DIRECTORIES ${folder})
  add_dependencies(${target} ${target}_model)
endfunction()
