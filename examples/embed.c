/* examples/embed.cc in C. */
#include <stdio.h>
#include <stdlib.h>

#include "ortlite/ortlite_c.h"

static void Check(OrtliteStatus status) {
  if (status == ORTLITE_OK) return;
  fprintf(stderr, "error: %s\n", OrtliteLastError());
  exit(1);
}

int main(void) {
  const int64_t shape[] = {1, 1, 4, 4};
  float grey[16];
  for (int index = 0; index < 16; ++index) grey[index] = 0.5F;

  OrtliteModel* model;
  OrtliteSession* session;
  OrtliteValue *picture, *large;
  OrtliteArray result;
  Check(OrtliteModelLoad("examples/upscale.onnx", NULL, &model));
  Check(OrtliteSessionCreate(model, NULL, &session));
  Check(OrtliteTensorBorrow(ORTLITE_FLOAT32, shape, 4, grey, sizeof(grey), ORTLITE_CPU, &picture));
  Check(OrtliteSessionRun(session, NULL, NULL, &picture, 1, NULL, &large, 1));
  Check(OrtliteTensorView(large, &result));
  printf("%d values, the first is %.2f\n", (int)result.size, ((const float*)result.data)[0]);

  OrtliteValueRelease(large);
  OrtliteValueRelease(picture);
  OrtliteSessionRelease(session);
  OrtliteModelRelease(model);
  return 0;
}
