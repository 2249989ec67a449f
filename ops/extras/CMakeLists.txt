# ImageDecoder and RegexFullMatch. Loading their libraries would add over a millisecond to the start of every process,
# so only the module ortlite_codecs links them, and it is loaded when a model first names one of the two operators.
include(${PROJECT_SOURCE_DIR}/third_party/codecs.cmake)
ortlite_find_codecs(ORTLITE_PICTURES libjpeg libpng)
ortlite_find_codecs(ORTLITE_CODECS libopenjp2 libtiff-4 libwebp re2)

# PNG and JPEG, which the command's module links too. It thus reads a picture without loading the other codecs.
if(ORTLITE_PICTURES_FOUND)
  add_library(ortlite_pictures STATIC EXCLUDE_FROM_ALL pictures/jpeg.cc pictures/png.cc)
  target_link_libraries(ortlite_pictures PRIVATE ortlite_settings ${ORTLITE_PICTURES_TARGETS})
endif()

if(NOT ORTLITE_PICTURES_FOUND OR NOT ORTLITE_CODECS_FOUND)
  message(STATUS "Building without ImageDecoder and RegexFullMatch: they need pkg-config, libjpeg-turbo, OpenJPEG, "
                 "libpng, libtiff, libwebp and RE2")
  return()
endif()

file(GLOB codec_sources CONFIGURE_DEPENDS codecs/*.cc)
add_library(ortlite_codecs MODULE ${codec_sources})
target_link_libraries(ortlite_codecs PRIVATE ortlite_settings ortlite_pictures ${ORTLITE_CODECS_TARGETS})
set_target_properties(ortlite_codecs PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
if(WIN32)
  ortlite_export_only(ortlite_codecs OrtliteCodecs)
  install(TARGETS ortlite_codecs LIBRARY DESTINATION bin COMPONENT windows)
endif()

add_library(ortlite_extras STATIC extras.cc)
add_dependencies(ortlite_extras ortlite_codecs)
target_link_libraries(ortlite_extras PUBLIC ortlite PRIVATE ortlite_settings)
target_compile_definitions(ortlite_extras PUBLIC ORTLITE_HAS_EXTRAS)

add_library(ortlite_extras_at_start OBJECT at_start.cc)
target_link_libraries(ortlite_extras_at_start PRIVATE ortlite_settings)
