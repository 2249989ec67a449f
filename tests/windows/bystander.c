// The other programs that ortlite.exe meets in test_habits.py.
//
//   bystander read FILE SHARING   Opens the file with that mask of FILE_SHARE_*, and says so. When its standard input
//                                 ends, it prints what it then reads from the file.
//   bystander hide FILE           Gives it the hidden attribute.
//   bystander -c ...              Plays Python: writes its arguments to arguments.bin, each in UTF-16 with a zero after
//                                 it, and ends with the status BYSTANDER_STATUS. Without that, it holds the file open
//                                 and never ends.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

int _dowildcard = 0;

static int Read(const wchar_t* path, DWORD sharing) {
  const HANDLE file = CreateFileW(path, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
  if (file == INVALID_HANDLE_VALUE) return 1;
  puts("open");
  fflush(stdout);
  getchar();
  char bytes[256];
  DWORD count = 0;
  ReadFile(file, bytes, sizeof bytes, &count, NULL);
  fwrite(bytes, 1, count, stdout);
  return 0;
}

static int PlayPython(int argc, wchar_t** argv) {
  FILE* record = fopen("arguments.bin", "wb");
  for (int index = 1; index < argc; ++index) fwrite(argv[index], sizeof(wchar_t), wcslen(argv[index]) + 1, record);
  fflush(record);
  const char* status = getenv("BYSTANDER_STATUS");
  if (status == NULL) Sleep(INFINITE);
  puts("said by the bystander");
  return atoi(status);
}

int wmain(int argc, wchar_t** argv) {
  _setmode(_fileno(stdout), _O_BINARY);
  if (wcscmp(argv[1], L"read") == 0) return Read(argv[2], _wtoi(argv[3]));
  if (wcscmp(argv[1], L"hide") == 0) return !SetFileAttributesW(argv[2], FILE_ATTRIBUTE_HIDDEN);
  return PlayPython(argc, argv);
}
