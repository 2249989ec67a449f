// The kernels of this folder that cpu.h does not list.
#pragma once

#include <vector>

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

// Every reduction that ConsiderReduce declines.
Consideration ConsiderFold;

// The order in which ConsiderFold reads its input. Reduced axes that lie apart stay so, unless the runs are short.
AxisOrder FoldingOrder(const Operand& input, const std::vector<int>& axes);

// Every ArgMax and ArgMin that ConsiderArgReduce declines.
Consideration ConsiderSearch;

Consideration ConsiderScan;
Consideration ConsiderPlanarNorm;
Consideration ConsiderFloat64Rows;

}  // namespace ortlite::cpu
