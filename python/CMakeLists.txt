find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The stable ABI is used if the Python is 3.12 or later, and the build is of a wheel.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(metalloid_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN metalloid ${sources})
target_link_libraries(metalloid_python PRIVATE metalloid)
set(package "${CMAKE_CURRENT_BINARY_DIR}/metalloid")
set_target_properties(metalloid_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")

# With these links, build/python is a folder for PYTHONPATH.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" metalloid/*.py metalloid/*.pyi)
list(APPEND modules metalloid_command.py)
foreach(module IN LISTS modules)
  get_filename_component(folder "${module}" DIRECTORY)
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${module}" "${CMAKE_CURRENT_BINARY_DIR}/${module}" SYMBOLIC)
endforeach()

if(SKBUILD)
  # The package's folder is the prefix of an ordinary install.
  set(origin "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
  set_target_properties(metalloid_python PROPERTIES INSTALL_RPATH "${origin}/lib;${origin}/lib/metalloid")
  install(TARGETS metalloid_python LIBRARY DESTINATION .)
  install(FILES metalloid_command.py DESTINATION "${SKBUILD_PLATLIB_DIR}")
endif()
