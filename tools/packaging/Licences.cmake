# A package holds other projects' code, linked into saliconc or beside it, and so their notices.
# They are copied from what tools/setup.sh installed.
set(licences share/doc/salicon/licences)

# Newer releases of Debian and Ubuntu add t64 to some packages' names.
function(install_notice project folder file)
  find_file(notice_${project}_${file} ${file} NO_CACHE
    PATH_SUFFIXES share/doc/${folder} share/doc/${folder}t64 ${project}/share/doc/${folder})
  if(notice_${project}_${file})
    file(REAL_PATH ${notice_${project}_${file}} path)
    install(FILES ${path} DESTINATION ${licences}/${project} RENAME ${file})
  else()
    message(WARNING "share/doc/${folder}/${file} was not found, so packages will lack it")
  endif()
endfunction()

install_notice(cli11 libcli11-dev copyright)
install_notice(fmt libfmt-dev copyright)
install_notice(llvm llvm-19-dev copyright)
install_notice(nlohmann-json nlohmann-json3-dev copyright)
install_notice(onnx onnx LICENSE)
if(TARGET salicon_ort)
  install_notice(onnxruntime onnxruntime-cpp LICENSE)
endif()
install_notice(protobuf libprotobuf-dev copyright)
install_notice(zip libzip-dev copyright)
install_notice(zstd libzstd-dev copyright)
# libzip needs these two.
install_notice(bz libbz2-1.0 copyright)
install_notice(crypto libssl3 copyright)
