/* ortlite's C API, in C99. docs/api.md explains the C++ API that it mirrors.
 *
 * - A function that can fail returns a status; OrtliteLastError() then says why, and handles that it would have made
 *   are NULL. A NULL argument is an error unless a comment allows it.
 * - Release each handle with its Release function, in any order. Those accept NULL.
 * - Arguments are needed only during a call, unless a comment says otherwise.
 * - Any number of threads may pass one handle as const. Otherwise use each from one thread at a time.
 * - Later releases add only functions, constants, and members at the end of structs that ortlite allocates.
 */
#ifndef ORTLITE_ORTLITE_C_H_
#define ORTLITE_ORTLITE_C_H_

/* NOLINTBEGIN(modernize-*): this is C. */
#include "ortlite/plugin_c.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct OrtliteValue OrtliteValue;
typedef struct OrtliteModelOptions OrtliteModelOptions;
typedef struct OrtliteModel OrtliteModel;
typedef struct OrtliteSessionOptions OrtliteSessionOptions;
typedef struct OrtliteSession OrtliteSession;
typedef struct OrtliteRunOptions OrtliteRunOptions;
typedef struct OrtliteStream OrtliteStream;

/* "0.1.0" */
ORTLITE_API const char* OrtliteVersion(void);

/* The message of this thread's last failure, in UTF-8. It lasts until the next one. */
ORTLITE_API const char* OrtliteLastError(void);

/* 1 if models can run on the device, else 0. */
ORTLITE_API int32_t OrtliteDeviceAvailable(OrtliteDevice device);

/* "float32", "int64", ...; or "undefined". */
ORTLITE_API const char* OrtliteDTypeName(OrtliteDType dtype);

/* The bits of one element, or 0 for an unknown type. */
ORTLITE_API int32_t OrtliteDTypeBits(OrtliteDType dtype);

/* Values */

typedef int32_t OrtliteValueKind;
enum { ORTLITE_NONE = 0, ORTLITE_TENSOR = 1, ORTLITE_SEQUENCE = 2, ORTLITE_MAP = 3, ORTLITE_MAP_SEQUENCE = 4 };

/* A tensor that owns a copy of `data`, whose `bytes` must be exactly those of the elements. With NULL and 0, it holds
 * zeros or empty strings. With rank 0, `shape` may be NULL. */
ORTLITE_API OrtliteStatus OrtliteTensorCreate(OrtliteDType dtype, const int64_t* shape, size_t rank, const void* data,
                                              size_t bytes, OrtliteValue** tensor);

/* A tensor that refers to `data`, which the caller keeps alive. Strings cannot be borrowed. */
ORTLITE_API OrtliteStatus OrtliteTensorBorrow(OrtliteDType dtype, const int64_t* shape, size_t rank, const void* data,
                                              size_t bytes, OrtliteDevice device, OrtliteValue** tensor);

/* The view lasts as long as the handle. Its elements may be written, but for strings: those are read only, and last
 * until a run or a copy overwrites them. Those of a tensor on a GPU are out of the host's reach. */
ORTLITE_API OrtliteStatus OrtliteTensorView(const OrtliteValue* tensor, OrtliteArray* view);

/* A sequence shares numbers with the tensors that go in and come out, and copies strings. */
ORTLITE_API OrtliteStatus OrtliteSequenceCreate(OrtliteDType dtype, OrtliteValue* const* tensors, size_t count,
                                                OrtliteValue** sequence);
ORTLITE_API OrtliteStatus OrtliteSequenceLength(const OrtliteValue* sequence, size_t* length);
ORTLITE_API OrtliteStatus OrtliteSequenceAt(const OrtliteValue* sequence, size_t index, OrtliteValue** tensor);

/* In a map, keys[i] maps to values[i]. The maps of a sequence have the same keys, as a classifier's probabilities do:
 * in map m, keys[i] maps to values[m][i]. Keys are int64 or strings, all different, and both tensors are on the host.
 * Values that are numbers are shared with the tensors that go in and come out; keys and strings are copied. */
ORTLITE_API OrtliteStatus OrtliteMapCreate(const OrtliteValue* keys, const OrtliteValue* values, OrtliteValue** map);
ORTLITE_API OrtliteStatus OrtliteMapSequenceCreate(const OrtliteValue* keys, const OrtliteValue* values,
                                                   OrtliteValue** maps);

/* Of a map or a sequence of maps, as new tensors. */
ORTLITE_API OrtliteStatus OrtliteMapKeys(const OrtliteValue* map, OrtliteValue** keys);
ORTLITE_API OrtliteStatus OrtliteMapValues(const OrtliteValue* map, OrtliteValue** values);

/* An optional that holds nothing. One that holds something is that thing. */
ORTLITE_API OrtliteStatus OrtliteNoneCreate(OrtliteValue** none);

/* The type of a map is that of its values. */
ORTLITE_API OrtliteStatus OrtliteValueType(const OrtliteValue* value, OrtliteValueKind* kind, OrtliteDType* dtype);
ORTLITE_API void OrtliteValueRelease(OrtliteValue* value);

/* A GPU's memory and streams, for programs that do not call CUDA themselves. A card is named by its `device_id`, as
 * CUDA numbers them. A stream that is passed as void* is a cudaStream_t of that card, and NULL is its default stream.
 */

/* The calling thread's current card, which is where a model goes by default. No function changes it. */
ORTLITE_API OrtliteStatus OrtliteGpuCurrent(int32_t* device_id);

/* Waits for all work on the card. */
ORTLITE_API OrtliteStatus OrtliteGpuWait(int32_t device_id);

/* Uninitialized tensors: on the card, and in host memory that the card can copy to and from by itself. Freeing one
 * waits for the card, so keep them for many runs. */
ORTLITE_API OrtliteStatus OrtliteTensorAllocateOnGpu(OrtliteDType dtype, const int64_t* shape, size_t rank,
                                                     int32_t device_id, OrtliteValue** tensor);
ORTLITE_API OrtliteStatus OrtliteTensorAllocatePinned(OrtliteDType dtype, const int64_t* shape, size_t rank,
                                                      int32_t device_id, OrtliteValue** tensor);

/* The card that holds the elements, or -1. */
ORTLITE_API OrtliteStatus OrtliteTensorGpu(const OrtliteValue* tensor, int32_t* device_id);

/* Between tensors of one type and shape, wherever they lie. The first waits for all work on their cards, and for the
 * copy. The second queues it on a stream of the card of `to`, or else of `from`; keep both alive until it is done. */
ORTLITE_API OrtliteStatus OrtliteTensorCopy(const OrtliteValue* from, OrtliteValue* to);
ORTLITE_API OrtliteStatus OrtliteTensorEnqueueCopy(const OrtliteValue* from, OrtliteValue* to, void* stream);

/* A stream that does not synchronize with the default one. Its cudaStream_t lasts as long as the handle. */
ORTLITE_API OrtliteStatus OrtliteStreamCreate(int32_t device_id, OrtliteStream** stream);
ORTLITE_API OrtliteStatus OrtliteStreamView(const OrtliteStream* stream, void** cuda_stream);
ORTLITE_API void OrtliteStreamRelease(OrtliteStream* stream);

/* What is added to `later` from now on follows what `earlier` holds now. The host does not wait. */
ORTLITE_API OrtliteStatus OrtliteStreamOrder(void* earlier, void* later, int32_t device_id);
ORTLITE_API OrtliteStatus OrtliteStreamWait(void* stream, int32_t device_id);

/* Models */

/* The members of ortlite::ModelOptions that are numbers. A switch is 0 or 1. */
typedef int32_t OrtliteModelOption;
enum {
  ORTLITE_MODEL_DEVICE = 1,        /* An OrtliteDevice. */
  ORTLITE_MODEL_ISA = 2,           /* ORTLITE_ISA_... */
  ORTLITE_MODEL_OPTIMIZE = 3,      /* A switch, on by default. */
  ORTLITE_MODEL_CONV = 4,          /* ORTLITE_CONV_... */
  ORTLITE_MODEL_PRECISION = 5,     /* ORTLITE_PRECISION_... */
  ORTLITE_MODEL_FALLBACK = 6,      /* A switch, on by default. */
  ORTLITE_MODEL_MEMORY = 7,        /* ORTLITE_MEMORY_... */
  ORTLITE_MODEL_MEMORY_LIMIT = 8,  /* Bytes; 0 allows what the machine has. */
  ORTLITE_MODEL_MMAP = 9,          /* A switch, off by default. */
  ORTLITE_MODEL_LOAD_THREADS = 10, /* 0 takes as many as the process may use. */
  ORTLITE_MODEL_RANK_LIMIT = 11,   /* The members of ortlite::Limits. */
  ORTLITE_MODEL_NESTING_LIMIT = 12,
  ORTLITE_MODEL_NODE_LIMIT = 13,
  ORTLITE_MODEL_DEVICE_ID = 14,       /* The GPU; by default the loading thread's current one. */
  ORTLITE_MODEL_GPU_MEMORY_LIMIT = 15 /* Bytes; 0 allows what the card has. */
};
enum { ORTLITE_ISA_BASELINE = 0, ORTLITE_ISA_AVX2 = 1, ORTLITE_ISA_AVX512 = 2, ORTLITE_ISA_NEON = 3 };
enum { ORTLITE_CONV_AUTO = 0, ORTLITE_CONV_DIRECT = 1 };
enum {
  ORTLITE_PRECISION_FLOAT32 = 0,
  ORTLITE_PRECISION_TF32 = 1,
  ORTLITE_PRECISION_FLOAT16 = 2,
  ORTLITE_PRECISION_BFLOAT16 = 3,
  ORTLITE_PRECISION_AUTO = 4 /* The default: each value in the type that the model gives it. */
};
enum { ORTLITE_MEMORY_FAST = 0, ORTLITE_MEMORY_LOW = 1 };

typedef int32_t OrtliteLogLevel;
enum { ORTLITE_LOG_WARNING = 1, ORTLITE_LOG_NOTE = 2 };
typedef void (*OrtliteLogFunction)(void* user_data, OrtliteLogLevel level, const char* message);

ORTLITE_API OrtliteStatus OrtliteModelOptionsCreate(OrtliteModelOptions** options);
ORTLITE_API OrtliteStatus OrtliteModelOptionsSet(OrtliteModelOptions* options, OrtliteModelOption option,
                                                 int64_t value);

/* Warnings go to standard error by default, and notes nowhere. Here and for operators, `user_data` may be NULL, and
 * must last until the model and its sessions are released. */
ORTLITE_API OrtliteStatus OrtliteModelOptionsSetLog(OrtliteModelOptions* options, OrtliteLogFunction log,
                                                    void* user_data);
ORTLITE_API OrtliteStatus OrtliteModelOptionsAddOperators(OrtliteModelOptions* options, const OrtliteOperatorSet* set);
ORTLITE_API OrtliteStatus OrtliteModelOptionsAddPlugin(OrtliteModelOptions* options, const char* path);

/* Where OrtliteModelFromBytes finds external data: in a buffer, which must last until that call returns, or else under
 * the folder. */
ORTLITE_API OrtliteStatus OrtliteModelOptionsAddExternalBuffer(OrtliteModelOptions* options, const char* location,
                                                               const void* data, size_t bytes);
ORTLITE_API OrtliteStatus OrtliteModelOptionsSetExternalFolder(OrtliteModelOptions* options, const char* folder);
ORTLITE_API void OrtliteModelOptionsRelease(OrtliteModelOptions* options);

/* Here and below, `options` may be NULL. */
ORTLITE_API OrtliteStatus OrtliteModelLoad(const char* path, const OrtliteModelOptions* options, OrtliteModel** model);
ORTLITE_API OrtliteStatus OrtliteModelFromBytes(const void* data, size_t bytes, const OrtliteModelOptions* options,
                                                OrtliteModel** model);

/* An input or output as the model declares it. */
typedef struct OrtliteValueInfo {
  const char* name;
  OrtliteValueKind kind;
  OrtliteDType dtype;   /* ORTLITE_UNDEFINED where the model does not say. */
  int32_t optional;     /* It may be of kind ORTLITE_NONE. */
  int32_t has_default;  /* An input that need not be fed. */
  int64_t rank;         /* -1 where it is open. */
  const int64_t* shape; /* -1 where any size is allowed. */
  const char* const* dimension_names;
} OrtliteValueInfo;

typedef struct OrtliteModelInfo {
  size_t input_count;
  const OrtliteValueInfo* const* inputs;
  size_t output_count;
  const OrtliteValueInfo* const* outputs;
  size_t metadata_count;
  const OrtliteString* metadata_keys;
  const OrtliteString* metadata_values;
  size_t opset_count;
  const char* const* opset_domains; /* The default one is "". */
  const int64_t* opset_versions;
  size_t external_file_count;
  const char* const* external_files;
  int64_t ir_version;
  int64_t version;
  const char* producer;
  const char* producer_version;
  const char* domain;
  const char* description;
  const char* graph_name;
  const char* graph_description;
} OrtliteModelInfo;

/* The description lasts as long as the handle. */
ORTLITE_API OrtliteStatus OrtliteModelDescribe(const OrtliteModel* model, const OrtliteModelInfo** info);
ORTLITE_API OrtliteStatus OrtliteModelWeightBytes(const OrtliteModel* model, int64_t* bytes);

/* The type of the keys of the input or output `name`, or ORTLITE_UNDEFINED if it holds no maps. */
ORTLITE_API OrtliteStatus OrtliteModelKeyType(const OrtliteModel* model, const char* name, OrtliteDType* dtype);
ORTLITE_API void OrtliteModelRelease(OrtliteModel* model);

/* Sessions */

typedef int32_t OrtliteSessionOption;
enum {
  ORTLITE_SESSION_THREADS = 101, /* 0 takes one for each physical core. */
  ORTLITE_SESSION_SEED = 102     /* For random operators; unpredictable by default. */
};

ORTLITE_API OrtliteStatus OrtliteSessionOptionsCreate(OrtliteSessionOptions** options);
ORTLITE_API OrtliteStatus OrtliteSessionOptionsSet(OrtliteSessionOptions* options, OrtliteSessionOption option,
                                                   int64_t value);
ORTLITE_API void OrtliteSessionOptionsRelease(OrtliteSessionOptions* options);

/* Either limit ends a run with ORTLITE_CANCELLED. The running thread checks them, within long steps too. The timeout
 * counts from the start of each run. `cancelled` returns nonzero to end it. */
ORTLITE_API OrtliteStatus OrtliteRunOptionsCreate(OrtliteRunOptions** options);
ORTLITE_API OrtliteStatus OrtliteRunOptionsSetTimeout(OrtliteRunOptions* options, double seconds);
ORTLITE_API OrtliteStatus OrtliteRunOptionsSetCancelled(OrtliteRunOptions* options,
                                                        int32_t (*cancelled)(void* user_data), void* user_data);

/* A run then follows the work on this cudaStream_t, and not all work on the card. NULL is the default stream. */
ORTLITE_API OrtliteStatus OrtliteRunOptionsSetStream(OrtliteRunOptions* options, void* stream);

/* Where OrtliteSessionRun leaves its tensors; by default on the CPU. */
ORTLITE_API OrtliteStatus OrtliteRunOptionsSetResultDevice(OrtliteRunOptions* options, OrtliteDevice device);
ORTLITE_API void OrtliteRunOptionsRelease(OrtliteRunOptions* options);

ORTLITE_API OrtliteStatus OrtliteSessionCreate(const OrtliteModel* model, const OrtliteSessionOptions* options,
                                               OrtliteSession** session);

/* Fills `outputs` with new handles. Without `input_names`, the values go by position among the inputs that have no
 * default. `output_names` may name any tensors of the main graph; without them, `output_count` must be the model's. */
ORTLITE_API OrtliteStatus OrtliteSessionRun(OrtliteSession* session, const OrtliteRunOptions* options,
                                            const char* const* input_names, OrtliteValue* const* inputs,
                                            size_t input_count, const char* const* output_names, OrtliteValue** outputs,
                                            size_t output_count);

/* Writes into the caller's tensors, which must have the results' types and shapes. One may be the very memory of an
 * input, as a cache that is updated in place is, but must not overlap one otherwise. */
ORTLITE_API OrtliteStatus OrtliteSessionRunInto(OrtliteSession* session, const OrtliteRunOptions* options,
                                                const char* const* input_names, OrtliteValue* const* inputs,
                                                size_t input_count, const char* const* output_names,
                                                OrtliteValue* const* outputs, size_t output_count);

/* The same, but it returns once the work is queued: what is added to the options' stream afterwards follows it. Keep
 * the tensors alive and unchanged until it is done. Bad data is reported by a later call on the session. */
ORTLITE_API OrtliteStatus OrtliteSessionEnqueue(OrtliteSession* session, const OrtliteRunOptions* options,
                                                const char* const* input_names, OrtliteValue* const* inputs,
                                                size_t input_count, const char* const* output_names,
                                                OrtliteValue* const* outputs, size_t output_count);

/* Waits for the runs that were enqueued, and returns the first error that they met. */
ORTLITE_API OrtliteStatus OrtliteSessionSynchronize(OrtliteSession* session);

/* One executed step, as in ortlite::StepProfile. */
typedef struct OrtliteStepProfile {
  const char* kernel;
  size_t node_count;
  const char* const* nodes;
  size_t op_type_count;
  const char* const* op_types;
  size_t output_rank;
  const int64_t* output_shape;
  double start_seconds;
  double seconds;
  int64_t flops;
  int64_t bytes;
} OrtliteStepProfile;

/* Runs once, then calls `report` for each step, which lasts for that call. */
ORTLITE_API OrtliteStatus OrtliteSessionProfile(OrtliteSession* session, const OrtliteRunOptions* options,
                                                const char* const* input_names, OrtliteValue* const* inputs,
                                                size_t input_count,
                                                void (*report)(void* user_data, const OrtliteStepProfile* step),
                                                void* user_data);

ORTLITE_API OrtliteStatus OrtliteSessionThreads(const OrtliteSession* session, int32_t* threads);

/* The working memory that a session holds between runs, and the way to give it back. */
ORTLITE_API OrtliteStatus OrtliteSessionArenaBytes(const OrtliteSession* session, int64_t* bytes);
ORTLITE_API OrtliteStatus OrtliteSessionReleaseMemory(OrtliteSession* session);

ORTLITE_API void OrtliteSessionRelease(OrtliteSession* session);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
