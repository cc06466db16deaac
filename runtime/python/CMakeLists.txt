# The package's extension. Python's stable ABI makes one file serve every release from 3.10 on.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.SABIModule)
Python_add_library(salicon_python MODULE USE_SABI 3.10 WITH_SOABI call.c)
target_include_directories(salicon_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(salicon_python PRIVATE -O2 -fvisibility=hidden)
set_target_properties(salicon_python PROPERTIES OUTPUT_NAME _call)
# Whoever has built the compiler can run what it makes.
add_dependencies(saliconc salicon_python)

if(SKBUILD)
  install(TARGETS salicon_python DESTINATION ${SKBUILD_PLATLIB_DIR}/salicon)
else()
  # Beside the sources, so that a checkout can import the package as it is.
  set_target_properties(salicon_python PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/salicon)
  install(TARGETS salicon_python DESTINATION lib/python/salicon)
  install(DIRECTORY salicon DESTINATION lib/python
    PATTERN __pycache__ EXCLUDE PATTERN *.so EXCLUDE)
endif()
