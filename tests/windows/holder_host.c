/* Loads session_holder.c's DLL, and with the argument "free" unloads it before the end. */
#include <stdio.h>
#include <string.h>
#include <windows.h>

int main(int argc, char** argv) {
  const HMODULE holder = LoadLibraryW(L"holder.dll");
  if (argc != 2 || holder == NULL || !((BOOL(*)(void))(void (*)(void))GetProcAddress(holder, "Hold"))()) return 1;
  if (strcmp(argv[1], "free") == 0 && (!FreeLibrary(holder) || GetModuleHandleW(L"holder.dll") != NULL)) return 2;
  puts("ending");
  return fflush(stdout);
}
