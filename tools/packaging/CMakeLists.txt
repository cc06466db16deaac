# What `cmake --install` lays out. The tarball, the .deb and the wheel each hold this one tree.
# saliconc finds the simulator at ../lib/gpusim, so the folders are fixed and the tree may be moved.
include(CMakePackageConfigHelpers)

set(binaries saliconc)
if(TARGET gpusim)
  list(APPEND binaries gpusim)
endif()
install(TARGETS ${binaries} RUNTIME_DEPENDENCY_SET needed
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib/gpusim)
# Otherwise CMake leaves room for that path with empty entries, which mean the current folder: the
# built saliconc would load a libfmt that lay beside a downloaded model.
set_target_properties(${binaries} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
if(SALICON_CONDA_PREFIX)
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH ${SALICON_CONDA_PREFIX}/lib)
else()
  # The libraries that they need come along, but for those that every Linux has.
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION lib/salicon
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so")
  set_target_properties(saliconc PROPERTIES INSTALL_RPATH $ORIGIN/../lib/salicon)
  # An RPATH, unlike a RUNPATH, also serves the libraries that those need in turn.
  target_link_options(saliconc PRIVATE LINKER:--disable-new-dtags)
  if(TARGET gpusim)
    set_target_properties(gpusim PROPERTIES INSTALL_RPATH $ORIGIN/../salicon)
  endif()
  include(Licences.cmake)
endif()

install(FILES ${PROJECT_SOURCE_DIR}/runtime/salicon.h ${PROJECT_SOURCE_DIR}/runtime/salicon.hpp
  ${PROJECT_SOURCE_DIR}/runtime/plugin.h
  DESTINATION include/salicon)

write_basic_package_version_file(SaliconConfigVersion.cmake COMPATIBILITY AnyNewerVersion
  ARCH_INDEPENDENT)
install(FILES SaliconConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/SaliconConfigVersion.cmake
  DESTINATION lib/cmake/Salicon)

set(manual ${CMAKE_CURRENT_BINARY_DIR}/saliconc.1)
add_custom_command(OUTPUT ${manual} DEPENDS saliconc Manual.cmake saliconc.1.in VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSALICONC=$<TARGET_FILE:saliconc> -DVERSION=${PROJECT_VERSION}
    -DOUTPUT=${manual} -P ${CMAKE_CURRENT_SOURCE_DIR}/Manual.cmake)
add_custom_target(salicon_manual ALL DEPENDS ${manual})
add_dependencies(salicon_tools salicon_manual)
install(FILES ${manual} DESTINATION share/man/man1)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME saliconc)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/salicon)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/salicon)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME salicon)
set(CPACK_PACKAGE_CONTACT "The Salicon maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Ahead-of-time compiler for ONNX models")
set(CPACK_PACKAGE_DESCRIPTION
  "saliconc compiles an ONNX model into a standalone library for a CPU or an NVIDIA GPU.")
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# saliconc links each library with the system's C compiler.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | c-compiler, libc6-dev, binutils")
include(CPack)
