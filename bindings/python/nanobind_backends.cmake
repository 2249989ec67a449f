# For the wheel that serves every Python. Our module uses only the stable ABI of Python 3.11, which nanobind allows if
# its own runtime, the backend, is a module apart. The wheel carries that as ortlite._nanobind, and twice, since the
# backend can do with the stable ABI only from 3.12 on. Python 3.11 prefers the file that names its version.
if(NOT Python_VERSION MATCHES "^3\\.11\\.")
  message(FATAL_ERROR "The wheel for every Python is built with Python 3.11, not ${Python_VERSION}")
endif()
nanobind_add_backend(_nanobind ${nanobind_options})

function(ortlite_add_stable_backend)
  set(Python_INCLUDE_DIRS ${ORTLITE_MANYLINUX}/envs/python-3.12/include/python3.12)
  nanobind_build_library(nanobind-static-abi3 FULL_ASSERTIONS AS_SYSINCLUDE)
  target_compile_definitions(nanobind-static-abi3 PUBLIC Py_LIMITED_API=0x030C0000)
  add_library(_nanobind_abi3 MODULE ${NB_DIR}/src/nb_backend.cpp)
  target_compile_definitions(_nanobind_abi3 PRIVATE NB_BUILD NB_BACKEND_NAME=_nanobind)
  target_link_libraries(_nanobind_abi3 PRIVATE nanobind-static-abi3 tsl::robin_map)
  set_target_properties(_nanobind_abi3 PROPERTIES OUTPUT_NAME _nanobind)
  nanobind_extension_abi3(_nanobind_abi3)
endfunction()
ortlite_add_stable_backend()

set(nanobind_backends _nanobind _nanobind_abi3)

# The compiler puts its own folder on every run path, and auditwheel cleans only those of files that need its copies.
foreach(backend ${nanobind_backends})
  add_custom_command(TARGET ${backend} POST_BUILD COMMAND patchelf --remove-rpath $<TARGET_FILE:${backend}>)
endforeach()
