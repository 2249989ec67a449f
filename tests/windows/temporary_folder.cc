#include "tests/windows/temporary_folder.h"

#include <cstring>
#include <filesystem>
#include <random>

char* mkdtemp(char* pattern) {
  std::random_device random;
  do {
    for (char* place = pattern + std::strlen(pattern) - 6; *place != '\0'; ++place) {
      *place = static_cast<char>('a' + random() % 26);
    }
  } while (!std::filesystem::create_directory(pattern));
  return pattern;
}
