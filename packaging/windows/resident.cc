// Keeps one of our DLLs whole until the process is gone. Clients unload it while sessions live, and run models from the
// destructors of their own DLLs, which may come after ours.
#include <windows.h>

namespace {

[[gnu::constructor]] void StayLoaded() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&StayLoaded), &module);
}

}  // namespace

// The linker puts this in the place of atexit, so no static object is ever destroyed.
extern "C" int SkipDestructor(void (*destroy)()) noexcept asm("__wrap_atexit");
int SkipDestructor(void (* /*destroy*/)()) noexcept { return 0; }
