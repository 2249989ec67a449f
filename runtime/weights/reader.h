// Brings weights from their files into memory, as they lie or as panels, on all threads.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/backend/weight_cache.h"
#include "core/system/threads.h"
#include "ortlite/model.h"

namespace ortlite {

struct WeightRequest {
  Tensor source;                  // A stored tensor, or for panels also one with elements.
  std::optional<int> panel_axis;  // Of the columns. Without one, the result is row-major.
  bool is_table = false;          // Only Gather reads it, so it may be one panel of all its columns.
  bool as_pairs = false;          // Its panels are PairPanels, and so rounded to bfloat16.
};

class WeightReader {
 public:
  // Panels need an `isa`. No more than `threads` work, unless that is 0.
  WeightReader(std::optional<Isa> isa, MemoryMode memory, int threads)
      : isa_(isa), memory_(memory), most_threads_(threads) {}

  std::optional<Isa> isa() const { return isa_; }

  DType StorageOfPanels(const Tensor& floats) const;

  // The results share blocks of memory, so that they fill huge pages. Panels keep their source's element type,
  // unless it is float32 and 16 bits lose nothing.
  std::vector<Tensor> Read(std::span<const WeightRequest> requests);

  // As many as it pays to start for reading so much.
  Threads& ThreadsFor(int64_t bytes);

 private:
  std::vector<Tensor> ReadTogether(std::span<const WeightRequest> requests);

  // Nothing if a weight turns out not to fit its narrow type. That is then cleared.
  std::optional<std::vector<Tensor>> TryToRead(std::span<const WeightRequest> requests,
                                               std::span<std::optional<DType>> narrow_types);

  std::optional<Isa> isa_;
  MemoryMode memory_;
  int most_threads_;
  WeightCache slabs_;  // For integer panels, whose size depends on their elements.
  std::unique_ptr<Threads> threads_ = Threads::Create(1);
};

}  // namespace ortlite
