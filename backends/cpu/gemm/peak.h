#pragma once

#include <map>

#include "ortlite/model.h"

namespace ortlite {

struct MachinePeak {
  // The least time for so many operations, on so many bytes if those are in the nearest cache that holds them.
  double BoundSeconds(double flops, double bytes) const;

  double flops_per_second = 0;                       // Of float32 multiply-adds in registers, each counted as two.
  double copy_bytes_per_second = 0;                  // Of memcpy on 64 MiB, counting bytes read and bytes written.
  std::map<double, double> cached_bytes_per_second;  // The same, by the least bytes that it was measured on.
};

// Takes a fraction of a second.
MachinePeak MeasurePeak(Isa isa, int threads);

}  // namespace ortlite
