#include "bindings/onnxruntime/providers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/key_values.h"
#include "bindings/onnxruntime/session_options.h"
#include "ortlite/device.h"

namespace ortlite::onnxruntime {

struct OrtCUDAProviderOptionsV2 {
  Entries entries;  // Without the stream.
  void* stream = nullptr;
  void* arena = nullptr;  // An OrtArenaCfg, whose limit wins over gpu_mem_limit.
};

namespace {

constexpr const char* kStream = "user_compute_stream";
constexpr const char* kArena = "default_memory_arena_cfg";

// These only tune onnxruntime. use_tf32 allows less precision, and ortlite keeps all of it.
constexpr auto kTuningKeys = std::to_array<Text>(
    {"arena_extend_strategy", "cudnn_conv1d_pad_to_nc1d", "cudnn_conv_algo_search", "cudnn_conv_use_max_workspace",
     "do_copy_in_default_stream", "enable_cuda_graph", "enable_skip_layer_norm_strict_mode", "fuse_conv_bias",
     "gpu_external_alloc", "gpu_external_empty_cache", "gpu_external_free", "has_user_compute_stream", "prefer_nhwc",
     "sdpa_kernel", "tunable_op_enable", "tunable_op_max_tuning_duration_ms", "tunable_op_tuning_enable",
     "use_ep_level_unified_stream", "use_tf32"});

template <typename Number>
Number NumberIn(const Entries& entries, Text key) {
  const char* const found = FindEntry(entries, key);
  const Text text = found != nullptr ? found : "0";
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-')) {
    Invalid("{} is {}, but must be a whole number from 0 to {}", key, Quoted(text), std::numeric_limits<Number>::max());
  }
  return number;
}

// To onnxruntime, the stream 0 is none, and so is the largest limit.
CudaChoice ChoiceOf(int device_id, uint64_t memory_limit, void* stream) {
  if (device_id < 0) Invalid("the device's number is {}", device_id);
  return {device_id, std::max<int64_t>(static_cast<int64_t>(memory_limit), 0),
          stream != nullptr ? std::optional(stream) : std::nullopt};
}

CudaChoice ChoiceOf(const OrtCUDAProviderOptionsV2& cuda) {
  const auto limit = NumberIn<uint64_t>(cuda.entries, "gpu_mem_limit");
  return ChoiceOf(NumberIn<int>(cuda.entries, "device_id"),
                  cuda.arena != nullptr ? static_cast<const OrtArenaCfg*>(cuda.arena)->most_bytes : limit, cuda.stream);
}

void AppendCuda(OrtSessionOptions& options, const CudaChoice& choice) {
  CurrentGpu();  // Programs try this call, and go on with the CPU if it fails.
  if (!options.has_provider) options.cuda = choice;
  options.has_provider = true;
}

auto PointerNamed(Text key) {
  if (key != kStream && key != kArena) {
    Invalid("the CUDA provider has no pointer {}, but only {} and {}", Quoted(key), kStream, kArena);
  }
  return key == kStream ? &OrtCUDAProviderOptionsV2::stream : &OrtCUDAProviderOptionsV2::arena;
}

}  // namespace

bool HasCuda() { return std::ranges::count(AvailableDevices(), Device::kCuda) > 0; }

void GetAvailableProviders(char**& names, int& count) {
  static constexpr std::array<const char*, 2> kBestFirst = {kCudaProvider, kCpuProvider};
  count = HasCuda() ? 2 : 1;
  names = const_cast<char**>(kBestFirst.data() + kBestFirst.size() - count);
}

void ReleaseAvailableProviders(char** /*names*/, int /*count*/) {}

void SessionOptionsAppendExecutionProvider(OrtSessionOptions& options, Text name, const char* const* keys,
                                           const char* const* values, size_t count) {
  if (name == "CPU" || name == kCpuProvider) {
    EntriesOf(keys, values, count);
    if (!options.has_provider) options.cuda.reset();
    options.has_provider = true;
  } else if (name == "CUDA" || name == "cuda" || name == kCudaProvider) {
    OrtCUDAProviderOptionsV2 cuda;
    UpdateCUDAProviderOptions(cuda, keys, values, count);
    AppendCuda(options, ChoiceOf(cuda));
  } else {
    Unsupported("ortlite has no provider {}, but only the CPU and CUDA", Quoted(name));
  }
}

void SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions& options, const OrtCUDAProviderOptions& cuda) {
  AppendCuda(options, ChoiceOf(cuda.device_id, cuda.arena != nullptr ? cuda.arena->most_bytes : cuda.memory_limit,
                               cuda.has_stream != 0 ? cuda.stream : nullptr));
}

void SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions& options, const OrtCUDAProviderOptionsV2& cuda) {
  AppendCuda(options, ChoiceOf(cuda));
}

void CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2*& cuda) { cuda = new OrtCUDAProviderOptionsV2; }
void ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2* cuda) noexcept { delete cuda; }

// It replaces all entries. What was given as a pointer stays, so that no run loses its order.
void UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2& cuda, const char* const* keys, const char* const* values,
                               size_t count) {
  OrtCUDAProviderOptionsV2 updated{EntriesOf(keys, values, count), cuda.stream, cuda.arena};
  if (updated.entries.contains(kStream)) {
    updated.stream = reinterpret_cast<void*>(NumberIn<uintptr_t>(updated.entries, kStream));
    updated.entries.erase(kStream);
  }
  for (const auto& [key, value] : updated.entries) {
    if (key != "device_id" && key != "gpu_mem_limit" && std::ranges::count(kTuningKeys, key) == 0) {
      Invalid("the CUDA provider has no option {}", Quoted(key));
    }
  }
  ChoiceOf(updated);
  cuda = updated;
}

void GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2& cuda, OrtAllocator& allocator, char*& text) {
  Entries all = cuda.entries;
  all.emplace("device_id", "0");
  all.emplace("gpu_mem_limit", std::to_string(std::numeric_limits<size_t>::max()));
  all.emplace(kStream, std::to_string(reinterpret_cast<uintptr_t>(cuda.stream)));
  std::string list;
  for (const auto& [key, value] : all) list += fmt::format("{}{}={}", list.empty() ? "" : ";", key, value);
  text = AllocateText(allocator, list).release();
}

void UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2& cuda, Text key, void* value) {
  cuda.*PointerNamed(key) = value;
}

void GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2& cuda, Text key, void*& value) {
  value = cuda.*PointerNamed(key);
}

// They only tell a provider how much power to spend.
void SetEpDynamicOptions(OrtSession& /*session*/, const char* const* keys, const char* const* values, size_t count) {
  EntriesOf(keys, values, count);
}

void GetCurrentGpuDeviceId(int& device_id) { device_id = CurrentGpu(); }

void SetCurrentGpuDeviceId(int device_id) {
  if (device_id != CurrentGpu()) {
    Unsupported("ortlite never changes a thread's current GPU, so give {} as the provider's device_id", device_id);
  }
}

}  // namespace ortlite::onnxruntime
