find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp ../harness/*.cpp)
# The harness and the .npy reader are the library's own, but are no part of its API.
add_executable(metalloid_cli ${cli_sources} ../tensor/npy.cpp)
set_target_properties(metalloid_cli PROPERTIES OUTPUT_NAME metalloid)
target_include_directories(metalloid_cli PRIVATE ..)
target_link_libraries(metalloid_cli PRIVATE metalloid CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)
metalloid_precompile(metalloid_cli json)

# Objects that name no library, so that the tests can link them to any build of it.
file(GLOB case_sources CONFIGURE_DEPENDS device_cases/*.cpp)
add_library(metalloid_device_cases OBJECT ${case_sources})
set_source_files_properties(${case_sources} PROPERTIES COMPILE_OPTIONS "${quick_to_build}")
metalloid_embed(metalloid_device_cases case_kernels "${CMAKE_CURRENT_SOURCE_DIR}/device_cases/kernels")
target_include_directories(metalloid_device_cases PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(metalloid_device_cases PRIVATE fmt::fmt-header-only)
target_sources(metalloid_cli PRIVATE $<TARGET_OBJECTS:metalloid_device_cases>)

add_subdirectory(bench)
metalloid_precompile(metalloid_bench standard)
