#pragma once

#include <optional>

#include "backends/cpu/cpu.h"
#include "ops/quantization/quantize.h"

namespace ortlite::cpu {

// QuantizeLinear and DequantizeLinear as element-wise programs: for integers of whole bytes, floats of any width, any
// layout, and scales along any axis or in whole blocks.
std::optional<Offer> OfferQuantizationProgram(const Cpu& cpu, const QuantizationOp& op, const Operands& operands);

}  // namespace ortlite::cpu
