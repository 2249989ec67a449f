# What applications link: ortlite::ortlite (shared), ortlite::static, and ortlite::plugin. Both libraries are made of the
# same objects, and export only what is marked ORTLITE_API.

# Hidden visibility is not enough, since templates of the standard library ask to be exported.
set(exported_symbols "Ortlite*" "_ZN7ortlite*" "_ZNK7ortlite*" "_ZT[ISV]N7ortlite*")

set(parts ortlite ortlite_c_api)
if(TARGET ortlite_extras)
  list(APPEND parts ortlite_extras ortlite_extras_at_start)
endif()
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)

set(private_archives ortlite_onnx_schema)
set(system_libraries TBB::tbb)
if(ORTLITE_SELF_CONTAINED)
  list(APPEND private_archives ortlite_protobuf ortlite_fmt)
else()
  list(APPEND system_libraries protobuf::libprotobuf-lite fmt::fmt hwy::hwy)
endif()

function(ortlite_offer target name)
  add_library(ortlite::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()

list(JOIN exported_symbols "; " patterns)
set(version_script ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "{ global: ${patterns}; local: *; };\n")

add_library(ortlite_shared SHARED ${objects})
ortlite_offer(ortlite_shared ortlite)
target_link_libraries(ortlite_shared PRIVATE ${private_archives} ${system_libraries} hwy::hwy ${CMAKE_DL_LIBS})
target_link_options(ortlite_shared PRIVATE LINKER:--version-script=${version_script} LINKER:--gc-sections,--as-needed)
# The sanitizers' functions come with the program.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_link_options(ortlite_shared PRIVATE LINKER:--no-undefined)
endif()
# The C++ API passes structs that a minor release may extend, so the soname holds that number too. The library lies
# beside its modules.
set_target_properties(ortlite_shared PROPERTIES
  OUTPUT_NAME ortlite VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LINKER_LANGUAGE CXX LINK_DEPENDS ${version_script})

# An archive cannot hide a symbol that its members share, so this one has a single member.
set(merged ${PROJECT_BINARY_DIR}/ortlite.o)
list(TRANSFORM private_archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
# If the application asks for link-time optimization, it must happen here: objcopy works on machine code only.
set(merge_flags "")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(merge_flags -flinker-output=nolto-rel)
endif()
add_custom_command(
  OUTPUT ${merged}
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DNM=${CMAKE_NM} -DOBJCOPY=${CMAKE_OBJCOPY}
          -DFLAGS=${merge_flags} "-DINPUTS=${objects};${archives}" "-DEXPORTED=${exported_symbols}" -DOUTPUT=${merged}
          -P ${CMAKE_CURRENT_LIST_DIR}/merge_objects.cmake
  DEPENDS ${objects} ${private_archives} ${CMAKE_CURRENT_LIST_DIR}/merge_objects.cmake
  COMMENT "Merging the objects of the static library"
  VERBATIM)
add_library(ortlite_static STATIC ${merged})
ortlite_offer(ortlite_static static)
set_target_properties(ortlite_static PROPERTIES OUTPUT_NAME ortlite ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                                                LINKER_LANGUAGE CXX)

# Once installed, it names its libraries as files: to seek them as packages would mix ours with the application's.
set(static_dependencies "")
foreach(library ${system_libraries})
  target_link_libraries(ortlite_static INTERFACE $<BUILD_INTERFACE:$<LINK_ONLY:${library}>>)
  get_target_property(file ${library} LOCATION)
  if(ORTLITE_SELF_CONTAINED AND file MATCHES "/(lib[^/]+\\.so\\.[0-9]+)[.0-9]*$")
    set(file -l:${CMAKE_MATCH_1}) # It links on any distribution, and without a package of headers.
  endif()
  target_link_libraries(ortlite_static INTERFACE $<INSTALL_INTERFACE:${file}>)
  list(APPEND static_dependencies ${file})
endforeach()
# A program in C does not link the C++ runtime by itself.
set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(APPEND runtime_libraries ${CMAKE_DL_LIBS})
list(TRANSFORM runtime_libraries PREPEND -l)
target_link_libraries(ortlite_static INTERFACE ${runtime_libraries})
list(APPEND static_dependencies ${runtime_libraries})
# CMake puts this on the run path of a program in its build tree, which then finds the modules.
target_link_directories(ortlite_static INTERFACE $<BUILD_INTERFACE:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_LIBDIR}>)

set(modules "")
foreach(module ortlite_codecs ortlite_cuda)
  if(TARGET ${module})
    list(APPEND modules ${module})
  endif()
endforeach()
add_dependencies(ortlite_shared ${parts} ${modules})
add_dependencies(ortlite_static ${parts} ${modules})
if(NOT PROJECT_IS_TOP_LEVEL AND NOT ORTLITE_INSTALL)
  set_target_properties(ortlite_shared ortlite_static PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# A plug-in must use its own copy of Tensor's functions, whichever release of the library loads it.
add_library(ortlite_plugin INTERFACE)
ortlite_offer(ortlite_plugin plugin)
target_link_options(ortlite_plugin INTERFACE LINKER:-Bsymbolic)
