// Bringing a factor of a product into the chunks that its kernels read.
#pragma once

#include <cstdint>
#include <memory>

#include "backends/cuda/offers.h"

namespace ortlite::cuda {

// A strided view of floats whose last axis is the one that chunks run along.
struct FloatView {
  Shape shape;
  Strides strides;
  int64_t offset = 0;  // From an aligned address.

  void Append(int64_t size, int64_t stride) {
    shape.push_back(size);
    strides.push_back(stride);
  }
};

class Factor {
 public:
  // Packs only if the view does not lie in chunks as it is, or if the values must change.
  Factor(FloatView view, Arithmetic arithmetic, const Activation& activation, bool always_pack);

  bool packs() const { return packed_bytes_ > 0; }
  int64_t packed_bytes() const { return packed_bytes_; }
  int64_t chunks_per_run() const { return chunks_per_run_; }

  // In chunks, for all axes but the last.
  const Strides& pitches() const { return pitches_; }

  // The chunks of the view at `data`, which are made in `scratch` if they must be.
  const uint4* Chunks(const float* data, std::byte* scratch, Queue& queue) const;

  // Uploads and packs a view of host memory.
  std::shared_ptr<void> PackConstant(const Gpu& gpu, const float* data) const;

  // The same, once for a model.
  std::shared_ptr<void> PackConstant(const Gpu& gpu, const Operand& constant, WeightCache& weights) const;

 private:
  FloatView view_;
  int64_t chunks_per_run_;
  Strides pitches_;
  int64_t packed_bytes_ = 0;
  PackArguments packing_;
};

}  // namespace ortlite::cuda
