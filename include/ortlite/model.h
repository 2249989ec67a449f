#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ortlite/custom_operator.h"
#include "ortlite/value.h"

namespace ortlite {

// "0.1.0"
ORTLITE_API std::string_view Version();

// The CPU, and CUDA if its module loads and finds a card that it can use.
ORTLITE_API std::vector<Device> AvailableDevices();

// Instruction sets of the CPU kernels. kBaseline is SSE4 on x86 and SIMD128 in WebAssembly.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512, kNeon };

// "baseline", "avx2", "avx512" or "neon".
ORTLITE_API std::string_view Name(Isa isa);

// Those that this machine runs, best first. Where there is none, the reference kernels run.
ORTLITE_API std::vector<Isa> AvailableIsas();

enum class ConvAlgorithm : uint8_t {
  kAuto,    // Winograd wherever the cost model expects it to be faster.
  kDirect,  // Only sums of products, for the smallest rounding error.
};

// How a GPU stores floats between layers, and what it multiplies. Sums and statistics are always float32. The CPU
// stores float32, and has neither kTf32 nor kFloat16.
enum class Precision : uint8_t {
  kFloat32,   // Stores and multiplies float32, in a 16-bit model too.
  kTf32,      // The same, with the factors of products rounded to 10 bits of fraction.
  kFloat16,   // Stores and multiplies float16.
  kBfloat16,  // Stores and multiplies bfloat16.
  kAuto,      // Each value in the type that the model gives it.
};

enum class MemoryMode : uint8_t {
  kFast,  // Keeps enlarged forms of weights, and larger working memory, where they save time.
  kLow,   // Holds weights at their own size.
};

// A model that passes one of these is refused with ErrorKind::kUnsupported.
struct Limits {
  int rank = 64;              // The most axes of a tensor. At most 1024.
  int nesting = 32;           // How deep subgraphs and function calls may nest, together. At most 256.
  int64_t nodes = 1'000'000;  // The most nodes, with functions inlined and subgraphs included.
};

// Later releases add members only at the end.
struct ModelOptions {
  Device device = Device::kCpu;
  Precision precision = Precision::kAuto;  // On the CPU, kFloat32 overrides a model's accuracy_level.
  bool fallback = true;    // Whether a node that the device lacks runs on the CPU, with a warning, or is an error.
  std::optional<Isa> isa;  // The best available by default.
  bool optimize = true;    // False runs the reference kernels on the graph as written.
  ConvAlgorithm conv = ConvAlgorithm::kAuto;

  MemoryMode memory = MemoryMode::kFast;

  // The most bytes of host memory for the weights and all sessions together. 0 allows what the machine has.
  int64_t memory_limit = 0;

  // Maps the weights that are used as they lie, such as embedding tables, so that processes share them. Their files
  // must then stay unchanged for as long as the model lives.
  bool mmap = false;

  int load_threads = 0;  // That read and pack weights. 0 takes as many as the process may use.
  Limits limits;
  std::vector<CustomOperator> operators;

  std::function<void(std::string_view)> on_warning;  // Warnings go to standard error by default.
  std::function<void(std::string_view)> on_note;     // Tells what is loaded and planned. Silent by default.

  std::optional<int> device_id;  // The GPU, as CUDA numbers them. By default the loading thread's current one.
  int64_t gpu_memory_limit = 0;  // As memory_limit, for the GPU's memory.

  // Host tensors that replace the main graph's initializers of these names, types and shapes. Loading copies them, and
  // does not read what the model stores in their place.
  std::map<std::string, Tensor> initializers;
};

// Where a model that comes as bytes finds its external data: in `buffers` by location, or else under `folder`.
struct ExternalData {
  std::map<std::string, std::span<const std::byte>> buffers;
  std::optional<std::string> folder;
};

// What a model file says about itself.
struct ModelProperties {
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;  // By domain; the default one is "".
  std::string producer;
  std::string producer_version;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::vector<std::string> external_files;  // The locations that its tensors name, each once.
};

// A loaded model with its packed weights and plans. Copies share them, and any number of threads may use one.
class ORTLITE_API Model {
 public:
  // Once these return, the model needs neither its files nor the bytes.
  static Model Load(const std::string& path, const ModelOptions& options = {});
  static Model FromBytes(std::span<const std::byte> bytes, const ModelOptions& options = {},
                         const ExternalData& external = {});

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;

  // outputs(), with the types, ranks and sizes that the model leaves open filled in, as far as the inputs decide them.
  std::vector<ValueInfo> InferOutputs() const;

  const std::map<std::string, std::string>& metadata() const;
  const ModelProperties& properties() const;

  // Bytes of host memory that the weights take now, in all their forms.
  int64_t weight_bytes() const;

  struct State;  // Not part of the API.

 private:
  friend class Session;
  explicit Model(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace ortlite
