// What `bench` and `profile` share.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <vector>

#include "ortlite/model.h"

namespace ortlite::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Interpolates between neighbours, as numpy.quantile does. There must be a sample.
inline double Quantile(std::vector<double> samples, double share) {
  std::sort(samples.begin(), samples.end());
  const double place = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, samples.size() - 1);
  return samples[below] + (samples[above] - samples[below]) * (place - static_cast<double>(below));
}

// Nothing on a machine that runs only the reference kernels.
inline std::optional<Isa> ChosenIsa(const ModelOptions& options) {
  const std::vector<Isa> available = AvailableIsas();
  return options.isa || available.empty() ? options.isa : available.front();
}

// "avx2", or "reference" where no fast kernel runs.
inline std::string_view KernelSetName(const ModelOptions& options) {
  const std::optional<Isa> isa = ChosenIsa(options);
  return options.optimize && isa ? Name(*isa) : "reference";
}

}  // namespace ortlite::cli
