// Copies between layouts, and Pad on its own.
#include <cstring>

#include "backends/cpu/copy/copy_engine.h"
#include "backends/cpu/copy/narrow_copy.h"
#include "ops/tensor/cast.h"

namespace ortlite::cpu {
namespace {

constexpr int kFillInput = 2;

class CopyKernel final : public Kernel {
 public:
  CopyKernel(const Cpu& cpu, std::string_view operation, const std::vector<PadAxis>& extents, PadMode mode,
             const Operands& operands)
      : element_bytes_(BitWidth(operands.outputs[0].dtype()) / 8),
        engine_(cpu, AxesOf(extents, operands), mode, element_bytes_) {
    info_ = {fmt::format("{} {}", operation, Name(operands.outputs[0].dtype())), 0, CopyEngine::kWorkerScratchBytes};
  }

  bool MovesVectors() const { return engine_.MovesVectors(); }

  void SetFill(const Tensor& value) { fill_ = PatternOf(value.data()); }
  void ReadFillInEachRun() { reads_fill_ = true; }

  void Run(const KernelContext& context) const override {
    engine_.Run(context.inputs[0], context.outputs[0], reads_fill_ ? PatternOf(context.inputs[kFillInput]) : fill_,
                context);
  }

 private:
  static std::vector<CopyAxis> AxesOf(const std::vector<PadAxis>& extents, const Operands& operands) {
    std::vector<CopyAxis> axes;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      axes.push_back({extents[axis], operands.inputs[0].strides[axis], operands.outputs[0].strides[axis]});
    }
    return axes;
  }

  CopyEngine::Pattern PatternOf(const void* value) const {
    CopyEngine::Pattern pattern;
    for (size_t byte = 0; byte < pattern.size(); byte += element_bytes_)
      std::memcpy(&pattern[byte], value, element_bytes_);
    return pattern;
  }

  int64_t element_bytes_;
  CopyEngine engine_;
  CopyEngine::Pattern fill_ = {};
  bool reads_fill_ = false;
};

}  // namespace

std::optional<Offer> ConsiderCopy(const Cpu& cpu, const Op& op, const Operands& operands) {
  if (As<CopyOp>(op) == nullptr) return std::nullopt;
  const LayoutNeed any = LayoutNeed::AnyStrides(RowMajorOrder(operands.inputs[0].rank()));
  return Offer{{any}, {any}, {}, [&cpu](const Operands& placed, WeightCache&) -> std::unique_ptr<Kernel> {
                 std::vector<PadAxis> extents;
                 for (const int64_t size : placed.inputs[0].shape()) extents.push_back({0, 0, size, 0});
                 auto kernel = std::make_unique<CopyKernel>(cpu, "copy", extents, PadMode::kConstant, placed);
                 if (kernel->MovesVectors()) return kernel;
                 if (std::unique_ptr<Kernel> narrow = PrepareNarrowCopy(cpu, placed)) return narrow;
                 return kernel;
               }};
}

std::optional<Offer> ConsiderPad(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* pad = As<PadOp>(op);
  if (pad == nullptr || !IsPlain(operands.inputs[0].dtype())) return std::nullopt;
  const Inputs inputs = operands.Tensors();
  const bool has_fill = pad->mode() == PadMode::kConstant && PadOp::HasFill(inputs);
  const bool fill_is_fed = has_fill && inputs[kFillInput].data() == nullptr;
  if (fill_is_fed && inputs[kFillInput].dtype() != inputs[0].dtype()) return std::nullopt;
  const LayoutNeed any = LayoutNeed::AnyStrides(OrderOf(operands.inputs[0]));
  return Offer{{any, {}, fill_is_fed ? LayoutNeed::AnyStrides(RowMajorOrder(inputs[kFillInput].rank())) : LayoutNeed()},
               {any},
               {},
               [&cpu, pad, has_fill, fill_is_fed, extents = pad->Axes(inputs)](const Operands& placed, WeightCache&) {
                 auto kernel = std::make_unique<CopyKernel>(cpu, "pad", extents, pad->mode(), placed);
                 if (fill_is_fed) {
                   kernel->ReadFillInEachRun();
                 } else if (has_fill) {
                   kernel->SetFill(CastTensor(placed.inputs[kFillInput].tensor, placed.inputs[0].dtype()));
                 }
                 return kernel;
               }};
}

}  // namespace ortlite::cpu
