# Windows on x86-64, from Debian: clang and lld over mingw-w64's headers and its C++ library. mingw's own g++ will not
# do, since it spills AVX values with aligned moves to a stack that it aligns to only 16 bytes.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(triple x86_64-w64-mingw32)

set(ORTLITE_CLANG_VERSION 16 CACHE STRING "The suffix of clang and lld")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ORTLITE_CLANG_VERSION)
set(CMAKE_C_COMPILER clang-${ORTLITE_CLANG_VERSION})
set(CMAKE_CXX_COMPILER clang++-${ORTLITE_CLANG_VERSION})
set(CMAKE_C_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_TARGET ${triple})
set(CMAKE_RC_COMPILER ${triple}-windres)
find_program(CMAKE_AR ${triple}-ar REQUIRED)
find_program(CMAKE_RANLIB ${triple}-ranlib REQUIRED)
find_program(CMAKE_STRIP ${triple}-strip REQUIRED)

# Debian has mingw's C++ library twice, and only the one named posix has std::thread.
execute_process(COMMAND ${triple}-g++-posix -print-libgcc-file-name OUTPUT_VARIABLE libgcc COMMAND_ERROR_IS_FATAL ANY)
get_filename_component(ORTLITE_MINGW_RUNTIME "${libgcc}" DIRECTORY)
set(headers ${ORTLITE_MINGW_RUNTIME}/include/c++)

# That library emulates thread-local variables, and shares two of them with the inline part of std::call_once.
set(flags "-femulated-tls -ffunction-sections -fdata-sections -D_WIN32_WINNT=0x0A00 -D_USE_MATH_DEFINES")
set(CMAKE_C_FLAGS_INIT "${flags}")
# It also defines type_info's operator==. Unlike g++, clang must be told not to make a second one inline.
string(JOIN " " CMAKE_CXX_FLAGS_INIT ${flags} -D__GXX_TYPEINFO_EQUALITY_INLINE=0 -nostdinc++ -isystem ${headers}
            -isystem ${headers}/${triple} -isystem ${headers}/backward)

# No DLL of mingw's is needed at run time.
foreach(kind EXE SHARED MODULE)
  string(JOIN " " CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld-${ORTLITE_CLANG_VERSION} -static -pthread
              -L${ORTLITE_MINGW_RUNTIME} -Wl,--gc-sections -Qunused-arguments)
endforeach()

set(CMAKE_FIND_ROOT_PATH /usr/${triple})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
