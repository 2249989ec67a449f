// Products of int8 whose right operand is packed in each run.
#pragma once

#include "backends/cpu/cpu.h"
#include "ops/fused/integer_product.h"

namespace ortlite::cpu {

// For an operator with `fed_weights`.
Offer OfferIntegerMatMul(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands);

}  // namespace ortlite::cpu
