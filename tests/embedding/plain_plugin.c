/* A plug-in in C. Its operator repeats a vector of float32 as often as its second input says. */
#include <string.h>

#include "ortlite/plugin_c.h"

#ifndef ABI
#define ABI ORTLITE_OPERATOR_ABI
#endif

static OrtliteStatus Infer(void* user_data, OrtliteCall* call) {
  (void)user_data;
  if (call->input_count != 2 || call->inputs[0].dtype != ORTLITE_FLOAT32 || call->inputs[1].dtype != ORTLITE_INT64) {
    return call->fail(call, ORTLITE_INVALID, "it takes float32 and int64");
  }
  const int64_t shape[] = {*(const int64_t*)call->inputs[1].data, call->inputs[0].size};
  return call->describe_output(call, ORTLITE_FLOAT32, shape, 2);
}

static OrtliteStatus Compute(void* user_data, OrtliteCall* call) {
  (void)user_data;
  const int64_t size = call->inputs[0].size;
  for (int64_t row = 0; row < call->outputs[0].shape[0]; ++row) {
    memcpy((float*)call->outputs[0].data + row * size, call->inputs[0].data, (size_t)size * sizeof(float));
  }
  return ORTLITE_OK;
}

const OrtliteOperatorSet* OrtlitePluginOperators(void) {
  static const int32_t shape_inputs[] = {1};
  static const OrtliteOperator repeat = {"test", "Repeat", Infer, Compute, 1, shape_inputs, NULL};
  static const OrtliteOperatorSet set = {ABI, 1, &repeat, NULL};
  return &set;
}
