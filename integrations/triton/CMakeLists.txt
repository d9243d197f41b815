file(GLOB triton_sources CONFIGURE_DEPENDS *.cpp)
# The parser of expressions is the library's own, but is no part of its API.
foreach(source tune/expression harness/numbers harness/text core/near_names)
  list(APPEND triton_sources "${PROJECT_SOURCE_DIR}/src/${source}.cpp")
endforeach()
add_library(triton_metalloid MODULE ${triton_sources})
target_include_directories(triton_metalloid PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(triton_metalloid PRIVATE metalloid fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(${triton_sources} PROPERTIES COMPILE_OPTIONS "${quick_to_build}")
metalloid_precompile(triton_metalloid json)

# The server's functions stay undefined. Metalloid's threads outlive the models, so it must never be unloaded.
target_link_options(triton_metalloid PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                                             LINKER:--gc-sections,-z,nodelete)
# The build's own folder is named in full, so that the file still finds libmetalloid.so once it is copied elsewhere.
set_target_properties(triton_metalloid PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
  BUILD_RPATH_USE_ORIGIN OFF
  BUILD_RPATH "$ORIGIN"
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../..;$ORIGIN/../../metalloid")

include(GNUInstallDirs)
install(TARGETS triton_metalloid DESTINATION "${CMAKE_INSTALL_LIBDIR}/triton/metalloid")
