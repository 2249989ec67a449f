// The one function of POSIX that the tests use and mingw lacks.
#pragma once

// Makes a new folder, named as `pattern` with something else in the place of its last six characters.
char* mkdtemp(char* pattern);
