// Winograd's F(2x2, 3x3) in integers, for processors without a dot product of bytes. Those multiply 16-bit numbers as
// fast as bytes, and the method needs 16 products where the direct one needs 36. Its sums are exactly the same.
#pragma once

#include <memory>

#include "backends/cpu/cpu.h"
#include "ops/fused/integer_product.h"

namespace ortlite::cpu {

// Null where it does not apply or does not pay. The data, the residual and the output are dense, with channels last.
std::unique_ptr<Kernel> MakeIntegerWinograd(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands,
                                            WeightCache& cache);

}  // namespace ortlite::cpu
