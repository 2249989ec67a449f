#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <array>

#include "backends/cpu/attention/linear.h"
#include "backends/cpu/conv/planar.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/elementwise/rotation.h"
#include "backends/cpu/gemm/considerations.h"
#include "backends/cpu/gemm/experts.h"
#include "backends/cpu/indexing/gather.h"
#include "backends/cpu/indexing/panel_gather.h"
#include "backends/cpu/indexing/scatter.h"
#include "backends/cpu/ml/ml_kernels.h"
#include "backends/cpu/reduction/considerations.h"
#include "backends/cpu/sampling/resize_elements.h"
#include "backends/cpu/signal/signal.h"
#include "backends/cpu/window/col2im.h"
#include "core/system/platform.h"

namespace ortlite {
namespace {

constexpr std::array kConsiderations = {
    cpu::ConsiderArgReduce,
    cpu::ConsiderSearch,
    cpu::ConsiderAttention,
    cpu::ConsiderCol2Im,
    cpu::ConsiderOverlapAdd,
    cpu::ConsiderPlanarConv,
    cpu::ConsiderConv,
    cpu::ConsiderCopy,
    cpu::ConsiderDeformConv,
    cpu::ConsiderExpandedDepthwise,
    cpu::ConsiderExpertProduct,
    cpu::ConsiderForest,
    cpu::ConsiderFourier,
    cpu::ConsiderGatherElements,
    cpu::ConsiderGridSample,
    cpu::ConsiderQuantizedGather,  // Ahead of the Gather that takes any table.
    cpu::ConsiderPanelGather,      // Likewise.
    cpu::ConsiderGatherSlices,
    cpu::ConsiderIntegerProduct,
    cpu::ConsiderLinearAttention,
    cpu::ConsiderTinyMatMul,
    cpu::ConsiderThinMatMul,
    cpu::ConsiderMatMul,
    cpu::ConsiderTypedMatMul,
    cpu::ConsiderNBitsGather,
    cpu::ConsiderNBitsProduct,
    cpu::ConsiderNoise,
    cpu::ConsiderPlanarNorm,
    cpu::ConsiderNorm,
    cpu::ConsiderPad,
    cpu::ConsiderPool,
    cpu::ConsiderProductSum,
    cpu::ConsiderProgram,
    cpu::ConsiderQuantization,
    cpu::ConsiderRange,
    cpu::ConsiderRecurrence,
    cpu::ConsiderReduce,
    cpu::ConsiderFold,
    cpu::ConsiderResize,
    cpu::ConsiderResizeElements,
    cpu::ConsiderRoiAlign,
    cpu::ConsiderRotation,
    cpu::ConsiderScan,
    cpu::ConsiderScatterElements,
    cpu::ConsiderScatterSlices,
    cpu::ConsiderSoftmax,
    cpu::ConsiderFloat64Rows,
    cpu::ConsiderSquaredDistances,
    cpu::ConsiderTopK,
};

// Such a tensor can only be a view of repeated elements, or a result that will be refused. Declining it keeps the
// kernels' tables and their products of sizes within bounds.
bool ExceedsMachine(const Operand& operand) {
  constexpr int64_t kAlwaysFits = int64_t{1} << 28;
  return operand.present() && operand.tensor.size() > kAlwaysFits && operand.tensor.size() > AvailableMemoryBytes();
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Isa isa, ConvAlgorithm conv, MemoryMode memory, Precision precision)
      : cpu_{cpu::RoutinesFor(isa), ProcessorCaches(), conv, memory, isa, precision} {}

  std::optional<Offer> Consider(const OpPointer& op, const Operands& operands) const override {
    // A plain operator's later inputs, such as Resize's, may be empty to say that they are absent.
    const size_t required = As<TensorOp>(*op) != nullptr ? 1 : operands.inputs.size();
    for (size_t index = 0; index < std::min(required, operands.inputs.size()); ++index) {
      if (operands.inputs[index].present() && operands.inputs[index].tensor.size() == 0) return std::nullopt;
    }
    if (std::ranges::any_of(operands.inputs, ExceedsMachine) || std::ranges::any_of(operands.outputs, ExceedsMachine))
      return std::nullopt;
    for (cpu::Consideration* consider : kConsiderations) {
      if (std::optional<Offer> offer = consider(cpu_, *op, operands)) return offer;
    }
    return std::nullopt;
  }

 private:
  cpu::Cpu cpu_;
};

}  // namespace

std::shared_ptr<const Backend> MakeCpuBackend(std::optional<Isa> isa, ConvAlgorithm conv, MemoryMode memory,
                                              Precision precision) {
  const std::vector<Isa> available = AvailableIsas();
  if (!isa && available.empty()) return nullptr;
  if (isa && std::count(available.begin(), available.end(), *isa) == 0) {
    std::string names;
    for (const Isa other : available) names += (names.empty() ? "" : ", ") + std::string(Name(other));
    Unsupported("this processor cannot run the {} kernels; it has {}", Name(*isa), names.empty() ? "no others" : names);
  }
  return std::make_shared<CpuBackend>(isa.value_or(available.front()), conv, memory, precision);
}

}  // namespace ortlite
