/* Runs the deepest model that ortlite allows, and ends with 42 if its result is right. It needs no C library. */
#include "ortlite/ortlite_c.h"

int Start(void) {
  OrtliteModelOptions* options;
  OrtliteModel* model;
  OrtliteSession* session;
  OrtliteValue* result;
  OrtliteArray view;
  if (OrtliteModelOptionsCreate(&options) != ORTLITE_OK) return 1;
  if (OrtliteModelOptionsSet(options, ORTLITE_MODEL_NESTING_LIMIT, 256) != ORTLITE_OK) return 2;
  if (OrtliteModelLoad("nested.onnx", options, &model) != ORTLITE_OK) return 3;
  if (OrtliteSessionCreate(model, NULL, &session) != ORTLITE_OK) return 4;
  if (OrtliteSessionRun(session, NULL, NULL, NULL, 0, NULL, &result, 1) != ORTLITE_OK) return 5;
  if (OrtliteTensorView(result, &view) != ORTLITE_OK || view.dtype != ORTLITE_BOOL || *(char*)view.data != 0) return 6;
  OrtliteSessionRelease(session);
  OrtliteModelRelease(model);
  return 42;
}
