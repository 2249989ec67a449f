# The toolchain of the wheel for any Linux with glibc 2.28: conda-forge's g++ and libraries, which `./dev wheel` installs
# in the folder that $ORTLITE_MANYLINUX names.
set(ORTLITE_MANYLINUX $ENV{ORTLITE_MANYLINUX})
set(CMAKE_CXX_COMPILER ${ORTLITE_MANYLINUX}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CMAKE_PREFIX_PATH ${ORTLITE_MANYLINUX})
set(ENV{PKG_CONFIG_LIBDIR} ${ORTLITE_MANYLINUX}/lib/pkgconfig)

# Such a system may have the libstdc++ of g++ 8. Linked before the compiler's own archive, it leaves that to supply only
# what came later. So a process has one C++ runtime, and exceptions pass between modules and plug-ins as ever.
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT
    "${ORTLITE_MANYLINUX}/envs/runtime/lib/libstdc++.so.6 -static-libstdc++ -Wl,--exclude-libs,libstdc++.a -pthread -ldl")
