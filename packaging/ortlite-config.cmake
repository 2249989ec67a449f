# Defines ortlite::ortlite (shared), ortlite::static and ortlite::plugin. They need no other package.
include("${CMAKE_CURRENT_LIST_DIR}/ortlite-targets.cmake")
