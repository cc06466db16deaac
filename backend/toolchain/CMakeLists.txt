# Has the assembler copy FILE into saliconc, where embeddedFiles() lists it as NAME.
macro(embed name file)
  string(MAKE_C_IDENTIFIER "embedded_${name}" symbol)
  string(APPEND definitions
    "asm(R\"(.pushsection .rodata\n${symbol}:\n.incbin \"${file}\"\n${symbol}_end:\n.popsection)\");\n"
    "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}[], ${symbol}_end[];\n")
  string(APPEND rows "      {\"${name}\", {${symbol}, ${symbol}_end}},\n")
  list(APPEND embedded ${file})
endmacro()

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/runtime/*.[ch])
list(FILTER runtime_sources EXCLUDE REGEX "^runtime/(python|ort)/")
foreach(source ${runtime_sources})
  embed(${source} ${PROJECT_SOURCE_DIR}/${source})
endforeach()
foreach(target cpu cuda)
  if(TARGET salicon_runtime_${target})
    embed(lib${target}.a ${PROJECT_BINARY_DIR}/runtime/lib${target}.a)
  endif()
endforeach()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)
configure_file(embedded_files.cpp.in ${generated} @ONLY)
set_source_files_properties(${generated} PROPERTIES
  OBJECT_DEPENDS "${embedded}" SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
salicon_library(salicon_toolchain ${sources} ${generated})
target_compile_definitions(salicon_toolchain PRIVATE
  SALICON_HOST_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")
target_include_directories(salicon_toolchain SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(salicon_toolchain PUBLIC salicon_ir PRIVATE LLVMSupport)
