# This folder also builds alone, against an installed Metalloid.
cmake_minimum_required(VERSION 3.22)
project(metalloid_examples LANGUAGES CXX)
if(NOT TARGET metalloid::metalloid)
  find_package(metalloid REQUIRED)
endif()

add_executable(metalloid_demo demo.cpp)
target_link_libraries(metalloid_demo PRIVATE metalloid::metalloid)

add_executable(metalloid_hello hello.cpp)
target_link_libraries(metalloid_hello PRIVATE metalloid::metalloid)

add_executable(metalloid_custom_kernel custom_kernel.cpp)
target_link_libraries(metalloid_custom_kernel PRIVATE metalloid::metalloid)

add_executable(metalloid_new_op new_op.cpp)
target_link_libraries(metalloid_new_op PRIVATE metalloid::metalloid)
