# The backend's own objects, with doubles in place of the server and of NVIDIA's driver.
add_executable(metalloid_triton_double_tests cases.cpp server.cpp $<TARGET_OBJECTS:triton_metalloid>)
target_include_directories(metalloid_triton_double_tests PRIVATE ../.. "${PROJECT_SOURCE_DIR}/src"
                                                                 "${PROJECT_SOURCE_DIR}/integrations/triton")
target_link_libraries(metalloid_triton_double_tests PRIVATE metalloid metalloid_cuda_double GTest::gmock_main)
add_dependencies(metalloid_tests metalloid_triton_double_tests)
