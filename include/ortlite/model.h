#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ortlite/value.h"

namespace ortlite {

// Instruction sets of the CPU kernels. kBaseline is SSE4 on x86 and SIMD128 in WebAssembly.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512, kNeon };

// "baseline", "avx2", "avx512" or "neon".
std::string_view Name(Isa isa);

// Those that this machine runs, best first. Where there is none, the reference kernels run.
std::vector<Isa> AvailableIsas();

enum class ConvAlgorithm : uint8_t {
  kAuto,    // Winograd wherever the cost model expects it to be faster.
  kDirect,  // Only sums of products, for the smallest rounding error.
};

// What the factors of convolutions and matrix products are rounded to. Sums and all stored values stay float32.
enum class Precision : uint8_t { kFloat32, kTf32, kFloat16 };

struct ModelOptions {
  Device device = Device::kCpu;
  std::optional<Isa> isa;  // The best available by default.
  bool optimize = true;    // False runs the reference kernels on the graph as written.
  ConvAlgorithm conv = ConvAlgorithm::kAuto;
  std::function<void(std::string_view)> on_warning;  // Warnings go to standard error by default.
  Precision precision = Precision::kFloat32;         // The others need Device::kCuda, and use its tensor cores.
  bool fallback = true;  // Whether a node that the device lacks runs on the CPU, with a warning, or is an error.
};

// A loaded model with its packed weights and plans. Copies share them, and any number of threads may use one.
class Model {
 public:
  static Model Load(const std::string& path, const ModelOptions& options = {});

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;

  struct State;

 private:
  friend class Session;
  explicit Model(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace ortlite
