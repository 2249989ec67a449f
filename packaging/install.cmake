# The libraries and their modules, the headers, and the files by which CMake and pkg-config find them. The command has
# its rules in tools/.
include(CMakePackageConfigHelpers)

install(TARGETS ortlite_shared ortlite_static ortlite_plugin EXPORT ortlite)
if(modules)
  install(TARGETS ${modules} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET ortlite_cli AND NOT CMAKE_INSTALL_LIBDIR STREQUAL lib)
  file(RELATIVE_PATH to_modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ortlite_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_modules})
endif()
install(DIRECTORY include/ortlite TYPE INCLUDE)

set(doc_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/ortlite)
install(FILES LICENSE DESTINATION ${doc_folder} RENAME copyright)
if(ORTLITE_SELF_CONTAINED)
  get_target_property(license ortlite_protobuf ORTLITE_LICENSE)
  install(FILES ${license} DESTINATION ${doc_folder} RENAME copyright.protobuf)
  # The notices of the other code that is compiled in, where the system keeps them as Debian does.
  foreach(package libcli11-dev libeigen3-dev libfmt-dev libhwy-dev nlohmann-json3-dev)
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    string(REGEX REPLACE "^lib|-dev$" "" name ${package})
    install(FILES ${notice} DESTINATION ${doc_folder} RENAME copyright.${name} OPTIONAL)
  endforeach()
else()
  install(CODE [[message(NOTICE "These libraries use the system's protobuf, and clash with any other version in the "
                                "same program. -DORTLITE_SELF_CONTAINED=ON builds in a private copy.")]])
endif()

install(EXPORT ortlite NAMESPACE ortlite:: FILE ortlite-targets.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/ortlite)
write_basic_package_version_file(ortlite-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/ortlite-config.cmake ${PROJECT_BINARY_DIR}/ortlite-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/ortlite)

# Paths are relative to the .pc file, so that a tarball works wherever it is unpacked.
function(ortlite_install_pkg_config name libraries)
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(packaging/ortlite.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
list(JOIN static_dependencies " " static_flags)
ortlite_install_pkg_config(ortlite [[-L${libdir} -lortlite]])
ortlite_install_pkg_config(ortlite-static "\${libdir}/libortlite.a ${static_flags}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_VERBATIM_VARIABLES ON)
  set(CPACK_PACKAGE_FILE_NAME ortlite-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_CONTACT "The ortlite maintainers")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The ortlite command, and the libraries and headers for C++ and C.")
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  include(CPack)
endif()
