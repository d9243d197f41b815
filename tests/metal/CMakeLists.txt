# What `make check-metal` runs, all in build/metal/ and none of it installed. The libraries are linked from the objects
# of the main build.
set(folder "${PROJECT_BINARY_DIR}/metal")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${folder}")
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)

# The double holds a whole, hidden copy of the library, whose CPU device does the work.
file(GLOB double_sources CONFIGURE_DEPENDS double/*.cpp)
add_library(metal_double SHARED ${double_sources})
set_target_properties(metal_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}")
target_include_directories(metal_double PRIVATE ..)
target_link_libraries(metal_double PRIVATE metalloid_metal_cpp metalloid_internals)
metalloid_precompile(metal_double metal)
target_sources(metal_double PRIVATE $<TARGET_OBJECTS:metalloid>)
target_link_libraries(metal_double PRIVATE metalloid_llvm "${METALLOID_ZSTD}" ZLIB::ZLIB)
metalloid_seal(metal_double "${CMAKE_CURRENT_SOURCE_DIR}/double/exports.map")

# The two libraries of a Mac.
metalloid_test_variant(metalloid_metal_full "${folder}/full" "no_metal" $<TARGET_OBJECTS:metalloid_metal>)
metalloid_test_variant(metalloid_metal_alone "${folder}/alone" "no_metal|${needs_llvm}"
                       $<TARGET_OBJECTS:metalloid_metal> "${PROJECT_SOURCE_DIR}/src/backends/no_llvm.cpp")
target_link_libraries(metalloid_metal_full PRIVATE metal_double metalloid_llvm)
target_link_libraries(metalloid_metal_alone PRIVATE metal_double)

# The command line, with the worker process of a Mac.
add_executable(metalloid_metal_cli "$<FILTER:$<TARGET_OBJECTS:metalloid_cli>,EXCLUDE,/worker\\.cpp>"
               "${PROJECT_SOURCE_DIR}/src/cli/worker.cpp" $<TARGET_OBJECTS:metalloid_bench> $<TARGET_OBJECTS:metalloid_device_cases>)
set_target_properties(metalloid_metal_cli PROPERTIES OUTPUT_NAME metalloid EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(metalloid_metal_cli PRIVATE METALLOID_FRESH_WORKER)
target_link_libraries(metalloid_metal_cli PRIVATE metalloid_metal_alone metalloid_internals)

file(GLOB case_sources CONFIGURE_DEPENDS *.cpp)
add_executable(metalloid_metal_tests ${case_sources} $<TARGET_OBJECTS:metalloid_device_cases>)
target_include_directories(metalloid_metal_tests PRIVATE ..)
target_link_libraries(metalloid_metal_tests PRIVATE metalloid_metal_alone metal_double metalloid_metal_cpp metalloid_internals GTest::gmock)

add_dependencies(metalloid_metal_checks metalloid_metal_full metalloid_metal_cli metalloid_metal_tests)
