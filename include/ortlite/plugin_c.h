/* Custom operators in C99: the ABI of plug-ins, which ortlite_c.h uses too. It names no function of ortlite, so a
 * plug-in links nothing, and one file works in the command, in Python and in every later release.
 */
#ifndef ORTLITE_PLUGIN_C_H_
#define ORTLITE_PLUGIN_C_H_

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

/* Microsoft's compiler knows no attributes, and needs nothing to call into a DLL. */
#ifdef _MSC_VER
#define ORTLITE_API
#else
#include "ortlite/export.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever a struct of this file gains a member. ortlite accepts every version up to its own. */
#define ORTLITE_OPERATOR_ABI 1

/* Later releases may add codes. All but ORTLITE_OK are failures. */
typedef int32_t OrtliteStatus;
enum {
  ORTLITE_OK = 0,
  ORTLITE_INVALID = 1,     /* The model, an argument or an option breaks a rule. */
  ORTLITE_UNSUPPORTED = 2, /* Possibly valid, but beyond this build or this machine. */
  ORTLITE_IO = 3,
  ORTLITE_OUT_OF_MEMORY = 4,
  ORTLITE_CANCELLED = 5,
  ORTLITE_INTERNAL = 6 /* A failure that ortlite did not foresee. */
};

/* Numbered as in ONNX's TensorProto. Types narrower than a byte are packed, first element in the low bits. */
typedef int32_t OrtliteDType;
enum {
  ORTLITE_UNDEFINED = 0,
  ORTLITE_FLOAT32 = 1,
  ORTLITE_UINT8 = 2,
  ORTLITE_INT8 = 3,
  ORTLITE_UINT16 = 4,
  ORTLITE_INT16 = 5,
  ORTLITE_INT32 = 6,
  ORTLITE_INT64 = 7,
  ORTLITE_STRING = 8, /* An element is an OrtliteString. */
  ORTLITE_BOOL = 9,   /* One byte, 0 or 1. */
  ORTLITE_FLOAT16 = 10,
  ORTLITE_FLOAT64 = 11,
  ORTLITE_UINT32 = 12,
  ORTLITE_UINT64 = 13,
  ORTLITE_COMPLEX64 = 14,
  ORTLITE_COMPLEX128 = 15,
  ORTLITE_BFLOAT16 = 16,
  ORTLITE_FLOAT8E4M3FN = 17,
  ORTLITE_FLOAT8E4M3FNUZ = 18,
  ORTLITE_FLOAT8E5M2 = 19,
  ORTLITE_FLOAT8E5M2FNUZ = 20,
  ORTLITE_UINT4 = 21,
  ORTLITE_INT4 = 22,
  ORTLITE_FLOAT4E2M1 = 23,
  ORTLITE_FLOAT8E8M0 = 24,
  ORTLITE_UINT2 = 25,
  ORTLITE_INT2 = 26,
  ORTLITE_FLOAT6E2M3 = 27,
  ORTLITE_FLOAT6E3M2 = 28
};

typedef int32_t OrtliteDevice;
enum { ORTLITE_CPU = 0, ORTLITE_CUDA = 1 };

/* OrtliteString, OrtliteArray and OrtliteAttribute never change. */

/* Bytes, which may include zeros. Those that ortlite hands out are followed by one more zero. */
typedef struct OrtliteString {
  const char* data;
  size_t size;
} OrtliteString;

/* A view of a dense row-major tensor. */
typedef struct OrtliteArray {
  OrtliteDType dtype;
  OrtliteDevice device;
  size_t rank;
  const int64_t* shape;
  int64_t size; /* In elements. */
  void* data;
} OrtliteArray;

/* Unless it is a tensor, the value holds int64, float32 or strings: one with rank 0, or a list with rank 1. */
typedef struct OrtliteAttribute {
  const char* name;
  int32_t is_tensor;
  OrtliteArray value;
} OrtliteAttribute;

/* What a function of an operator is given. All of it lies in host memory, and lasts until the function returns. */
typedef struct OrtliteCall {
  int32_t opset;         /* Of the operator's domain. */
  size_t wanted_outputs; /* How many the node names. */
  size_t attribute_count;
  const OrtliteAttribute* attributes;
  size_t input_count;
  const OrtliteArray* inputs;  /* Read only. An absent one has the type ORTLITE_UNDEFINED. */
  size_t output_count;         /* How many `infer` described; 0 in `infer` itself. */
  const OrtliteArray* outputs; /* Those of strings have no `data`. */

  /* `infer` calls this for each output, in order, and at least for the wanted ones. */
  OrtliteStatus (*describe_output)(struct OrtliteCall* call, OrtliteDType dtype, const int64_t* shape, size_t rank);
  /* `compute` calls this to copy a string into an output. */
  OrtliteStatus (*write_string)(struct OrtliteCall* call, size_t output, int64_t element, OrtliteString text);
  /* Fails the run with a copy of `message`, and returns `status`: `return call->fail(call, ORTLITE_INVALID, "why");` */
  OrtliteStatus (*fail)(struct OrtliteCall* call, OrtliteStatus status, const char* message);
} OrtliteCall;

/* Its functions may be called from several threads at once. */
typedef struct OrtliteOperator {
  const char* domain;
  const char* name;
  /* Describes the outputs. Only the inputs listed in `shape_inputs` are sure to have `data`. */
  OrtliteStatus (*infer)(void* user_data, OrtliteCall* call);
  /* Fills the outputs. */
  OrtliteStatus (*compute)(void* user_data, OrtliteCall* call);
  size_t shape_input_count;
  const int32_t* shape_inputs;
  void* user_data;
} OrtliteOperator;

typedef struct OrtliteOperatorSet {
  uint32_t abi; /* Set it to ORTLITE_OPERATOR_ABI. */
  size_t operator_count;
  const OrtliteOperator* operators;
  const char* error; /* NULL, or why a plug-in cannot work. */
} OrtliteOperatorSet;

/* A plug-in is a shared library that defines this function. */
#ifdef _WIN32
__declspec(dllexport) const OrtliteOperatorSet* OrtlitePluginOperators(void);
#else
ORTLITE_API const OrtliteOperatorSet* OrtlitePluginOperators(void);
#endif

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
