// Choosing a token by chance. For a seed, the choices are those of onnxruntime on a CPU under Linux.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "ops/search/options.h"

namespace ortlite::search {

// Numbers in [0, 1). The standard fixes the engine but not its distributions, so this spells out that of libstdc++.
class UniformNumbers {
 public:
  explicit UniformNumbers(uint32_t seed) : engine_(seed) {}

  double Next();

 private:
  std::minstd_rand0 engine_;
};

// For one thread at a time.
class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options) : options_(&options) {}

  // Sets the scores outside the nucleus to filter_value, and then finds the token at `chance` in the cumulative
  // distribution of their softmax.
  Token Draw(std::span<float> scores, double chance);

 private:
  double Weigh(std::span<const float> scores);
  void KeepNucleus(std::span<float> scores);

  const SamplingOptions* options_;
  std::vector<double> weights_;  // By token: exp(score - the best score).
  Tokens order_;
};

}  // namespace ortlite::search
