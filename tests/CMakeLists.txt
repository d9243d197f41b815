find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp check/*.cpp random/*.cpp stdlib/*.cpp)
add_executable(metalloid_tests ${test_sources} $<TARGET_OBJECTS:metalloid_device_cases>)
target_include_directories(metalloid_tests PRIVATE .)
target_link_libraries(metalloid_tests PRIVATE metalloid metalloid_bench GTest::gmock fmt::fmt-header-only nlohmann_json::nlohmann_json)
metalloid_precompile(metalloid_tests tests)

add_subdirectory(runtime)
if(TARGET triton_metalloid)
  add_subdirectory(tritonserver/double)
endif()

# metalloid_test_variant(TARGET FOLDER REGEX SOURCE...) links another libmetalloid.so in FOLDER, from the library's objects
# that do not match REGEX and from the sources. With LD_LIBRARY_PATH, the programs of the main build run on it.
function(metalloid_test_variant target folder left_out)
  add_library(${target} SHARED EXCLUDE_FROM_ALL "$<FILTER:$<TARGET_OBJECTS:metalloid>,EXCLUDE,${left_out}>" ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME metalloid LIBRARY_OUTPUT_DIRECTORY "${folder}" LINKER_LANGUAGE CXX)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE fmt::fmt-header-only "${METALLOID_ZSTD}" ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
  metalloid_seal(${target})
endfunction()

add_custom_target(metalloid_metal_checks)
add_dependencies(metalloid_metal_checks metalloid_tests metalloid_cli)
if(NOT APPLE)
  add_subdirectory(aarch64)
  add_dependencies(metalloid_metal_checks metalloid_aarch64)
  # The double's objc_msgSend is written for x86-64.
  if(TARGET metalloid_metal AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_subdirectory(metal)
  endif()
endif()
