/* A DLL that keeps a session with helper threads until it is detached, as a static object of C++ would. */
#include <windows.h>

#include "ortlite/ortlite_c.h"

static OrtliteSession* session = NULL;

/* The model multiplies two matrices of 512 by 512 ones. */
static BOOL RunsRight(void) {
  OrtliteValue* result;
  OrtliteArray view;
  if (OrtliteSessionRun(session, NULL, NULL, NULL, 0, NULL, &result, 1) != ORTLITE_OK) return FALSE;
  const BOOL is_right = OrtliteTensorView(result, &view) == ORTLITE_OK && ((float*)view.data)[view.size - 1] == 512;
  OrtliteValueRelease(result);
  return is_right;
}

__declspec(dllexport) BOOL Hold(void) {
  OrtliteModel* model;
  OrtliteSessionOptions* options;
  if (OrtliteModelLoad("product.onnx", NULL, &model) != ORTLITE_OK) return FALSE;
  OrtliteSessionOptionsCreate(&options);
  OrtliteSessionOptionsSet(options, ORTLITE_SESSION_THREADS, 2);
  OrtliteSessionCreate(model, options, &session);
  OrtliteSessionOptionsRelease(options);
  OrtliteModelRelease(model);
  return RunsRight() && RunsRight();
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, LPVOID reserved) {
  (void)module;
  (void)reserved;
  if (reason == DLL_PROCESS_DETACH && RunsRight()) {
    DWORD count;
    OrtliteSessionRelease(session);
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), "released\n", 9, &count, NULL);
  }
  return TRUE;
}
