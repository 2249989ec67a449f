// The rules for the products of int8 that StartIntegerProducts leaves, which depend on the device.
#pragma once

#include "runtime/passes/graph_editor.h"

namespace ortlite {

// On the CPU, a quantized ConvTranspose and a product of two computed tensors become IntegerProductOps too.
void StartCpuIntegerProducts(GraphEditor& editor, const TypedNode& node);

// Elsewhere, such a product's integer sums are taken in float32, in slices so short that they are exact.
void SpellOutIntegerProducts(GraphEditor& editor, const TypedNode& node);

}  // namespace ortlite
