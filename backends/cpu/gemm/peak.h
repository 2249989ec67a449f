#pragma once

#include "ortlite/model.h"

namespace ortlite {

struct MachinePeak {
  double flops_per_second = 0;       // Of float32 multiply-adds in registers, each counted as two.
  double copy_bytes_per_second = 0;  // Of memcpy on 64 MiB, counting bytes read and bytes written.
};

// Takes a fraction of a second.
MachinePeak MeasurePeak(Isa isa, int threads);

}  // namespace ortlite
