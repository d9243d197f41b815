include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# An install can be moved. It takes along the shared libraries that are not the system's, as those of conda-forge.
set(bundle_dir "${CMAKE_INSTALL_LIBDIR}/metalloid")
if(APPLE)
  set(origin "@loader_path")
  set(system macos)
  set(strip_options -x)
else()
  set(origin "$ORIGIN")
  set(system linux)
endif()
set_target_properties(metalloid PROPERTIES INSTALL_RPATH "${origin}/metalloid")
install(TARGETS metalloid EXPORT metalloid RUNTIME_DEPENDENCY_SET metalloid_needs
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(RUNTIME_DEPENDENCY_SET metalloid_needs DESTINATION "${bundle_dir}"
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so" "^/usr/lib/" "^/System/"
        POST_EXCLUDE_REGEXES "^(/usr)?/lib")
# CMake strips only what it built.
string(CONFIGURE [[
  file(GLOB bundled "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/@bundle_dir@/*")
  if(CMAKE_INSTALL_DO_STRIP AND bundled)
    execute_process(COMMAND "@CMAKE_STRIP@" @strip_options@ ${bundled} COMMAND_ERROR_IS_FATAL ANY)
  endif()
]] strip_bundle @ONLY)
install(CODE "${strip_bundle}")
install(DIRECTORY include/ TYPE INCLUDE)

# pkg-config's file, once for build/ and once for an install, which it finds from its own place.
set(pc_prefix "${PROJECT_BINARY_DIR}")
set(pc_libdir "\${prefix}")
set(pc_includedir "${PROJECT_SOURCE_DIR}/include")
configure_file(cmake/metalloid.pc.in pkgconfig/metalloid.pc @ONLY)
file(RELATIVE_PATH lib_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(pc_prefix "\${pcfiledir}/../${lib_to_prefix}")
set(pc_libdir "\${pcfiledir}/..")
set(pc_includedir "\${libdir}/${lib_to_include}")
configure_file(cmake/metalloid.pc.in CMakeFiles/metalloid.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/CMakeFiles/metalloid.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(TARGET metalloid_cli)
  file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(metalloid_cli PROPERTIES INSTALL_RPATH "${origin}/${bin_to_lib};${origin}/${bin_to_lib}/metalloid")
  install(TARGETS metalloid_cli)
  install(DIRECTORY docs examples TYPE DOC)
  install(FILES README.md TYPE DOC)
  # As deep as in the checkout, which is how it finds the header and the library.
  install(DIRECTORY bindings/go/ DESTINATION share/metalloid-go PATTERN "*_test.go" EXCLUDE)
endif()

include(cmake/Notices.cmake)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/metalloid")
install(EXPORT metalloid NAMESPACE metalloid:: FILE metalloid-config.cmake DESTINATION "${package_dir}")
write_basic_package_version_file(metalloid-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/metalloid-config-version.cmake" DESTINATION "${package_dir}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TXZ)
  set(CPACK_PACKAGE_FILE_NAME "metalloid-${PROJECT_VERSION}-${system}-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
