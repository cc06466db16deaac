# A package holds other projects' code, linked into saliconc or beside it, and so their notices.
# They are copied from what tools/setup.sh installed.
set(licences share/doc/salicon/licences)

function(install_notice project folder file)
  find_file(notice_${project}_${file} ${file} PATH_SUFFIXES share/doc/${folder} NO_CACHE)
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
install_notice(protobuf libprotobuf-dev copyright)
install_notice(zstd libzstd-dev copyright)
