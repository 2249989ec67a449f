// Pad and CenterCropPad.
#include "ops/tensor/pad.h"

#include <numeric>
#include <optional>
#include <utility>

#include "core/graph/builder.h"
#include "core/system/scratch.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/old_forms.h"

namespace ortlite {
namespace {

PadAxis CropAndPad(PadMode mode, int axis, int64_t size, int64_t begin, int64_t end) {
  const int64_t total = CheckedAdd(CheckedAdd(size, std::min(begin, end)), std::max(begin, end));
  if (total < 0) Invalid("pads {} and {} remove more than the {} elements of axis {}", begin, end, size, axis);
  PadAxis result;
  result.kept = std::max<int64_t>(0, size + std::min<int64_t>(begin, 0) + std::min<int64_t>(end, 0));
  result.first = result.kept > 0 && begin < 0 ? -begin : 0;
  result.before = std::clamp<int64_t>(begin, 0, total);
  result.after = total - result.before - result.kept;
  if (mode != PadMode::kConstant && result.kept == 0 && total > 0) {
    Invalid("only constant mode can grow an empty axis: axis {} has size {} and pads {} and {}", axis, size, begin,
            end);
  }
  return result;
}

void CheckFill(const Tensor& fill, DType dtype) {
  if (fill.size() != 1) Invalid("the fill value must have one element, but has shape {}", ToString(fill.shape()));
  constexpr TypeSet kInconvertible = kStringType | kComplexTypes;
  if (fill.dtype() != dtype && (kInconvertible.Has(fill.dtype()) || kInconvertible.Has(dtype))) {
    Invalid("a fill value of type {} cannot pad data of type {}", Name(fill.dtype()), Name(dtype));
  }
}

// Copies what is left after cropping to its place.
void CopyKept(const Tensor& data, const std::vector<PadAxis>& axes, Tensor& output) {
  Shape kept;
  Layout from{0, DenseStrides(data.shape())};
  Layout to{0, DenseStrides(output.shape())};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].kept == 0) return;
    kept.push_back(axes[axis].kept);
    from.offset += axes[axis].first * from.strides[axis];
    to.offset += axes[axis].before * to.strides[axis];
  }
  CopyStrided(kept, data, from, output, to);
}

// For the modes in which every element comes from the data. A row runs along the last axis that changes.
void CopyRows(PadMode mode, const Tensor& data, const std::vector<PadAxis>& axes, Tensor& output) {
  int last = data.rank() - 1;
  while (last >= 0 && axes[last].kept == axes[last].size() && axes[last].kept == data.shape()[last]) --last;
  if (last < 0) return CopyElements(data, 0, output, 0, data.size());

  const Strides strides = DenseStrides(data.shape());
  const int64_t block = strides[last];
  std::vector<int64_t> offsets = ScratchVector<int64_t>(axes[last].size());
  for (int64_t position = 0; position < axes[last].size(); ++position) {
    offsets[position] = axes[last].Source(mode, position) * block;
  }
  std::vector<int64_t> row(last);
  int64_t written = 0;
  do {
    int64_t base = 0;
    for (int axis = 0; axis < last; ++axis) base += axes[axis].Source(mode, row[axis]) * strides[axis];
    GatherBlocks(data, base, offsets, block, output, written);
    written += axes[last].size() * block;
  } while (NextIndex(row, output.shape()));
}

std::vector<int> AllAxes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

class CenterCropPadOp final : public CompositeOp {
 public:
  explicit CenterCropPadOp(NodeDef& node) : axes_(node.GetInts("axes")) {}

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& data = inputs[0];
    const Shape sizes = TensorInputs(inputs).Ints(1, "shape");
    const std::vector<int> axes = axes_.empty() ? AllAxes(data.rank()) : NormalizeAxes(axes_, data.rank());
    if (sizes.size() != axes.size()) Invalid("shape {} must have a size for {} axes", ToString(sizes), axes.size());
    Ints pads(2 * data.shape().size());
    for (size_t index = 0; index < axes.size(); ++index) {
      if (sizes[index] < 0) Invalid("shape {} has a negative size", ToString(sizes));
      // Division toward zero puts the odd element at the end, whether it is added or removed.
      const int64_t growth = sizes[index] - data.shape()[axes[index]];
      pads[axes[index]] = growth / 2;
      pads[axes[index] + data.rank()] = growth - growth / 2;
    }
    return {builder.Add("Pad", {data, builder.IntList(pads)})};
  }

 private:
  Ints axes_;
};

}  // namespace

PadOp::PadOp(NodeDef& node)
    : mode_(node.GetChoice("mode", {"constant", "reflect", "edge", "wrap"}, PadMode::kConstant)) {
  SupplyIntsAttribute(node, node.Has("pads") ? "pads" : "paddings", 1);
  if (node.Has("value") && !node.HasInput(2)) {
    node.SupplyInput(2, ScalarTensor(DType::kFloat32, node.GetFloat("value")));
  }
}

std::vector<PadAxis> PadOp::Axes(const Inputs& inputs) const {
  const Tensor& data = inputs[0];
  const Ints pads = inputs.Ints(1, "pads");
  Ints padded(data.rank());
  std::iota(padded.begin(), padded.end(), 0);
  if (inputs.has(3)) padded = inputs.Ints(3, "axes");
  if (pads.size() != 2 * padded.size()) {
    Invalid("pads {} must hold {} amounts, two for each padded axis of the data {}", ToString(pads), 2 * padded.size(),
            ToString(data.shape()));
  }
  std::vector<PadAxis> axes(data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) axes[axis].kept = data.shape()[axis];
  std::vector<std::optional<std::pair<int64_t, int64_t>>> stated(data.rank());
  for (size_t index = 0; index < padded.size(); ++index) {
    const int axis = NormalizeAxis(padded[index], data.rank());
    const std::pair amounts(pads[index], pads[index + padded.size()]);
    if (stated[axis].value_or(amounts) != amounts) {
      Invalid("the axis {} is repeated in {}, with different amounts", axis, ToString(padded));
    }
    stated[axis] = amounts;
    axes[axis] = CropAndPad(mode_, axis, data.shape()[axis], amounts.first, amounts.second);
  }
  return axes;
}

std::vector<TensorType> PadOp::Infer(const Inputs& inputs) const {
  if (mode_ == PadMode::kConstant && HasFill(inputs)) CheckFill(inputs[2], inputs[0].dtype());
  Shape shape;
  for (const PadAxis& axis : Axes(inputs)) shape.push_back(axis.size());
  return {{inputs[0].dtype(), shape}};
}

void PadOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const Tensor& data = inputs[0];
  if (mode_ != PadMode::kConstant) return CopyRows(mode_, data, Axes(inputs), outputs[0]);
  if (HasFill(inputs)) {
    Fill(outputs[0], CastTensor(inputs[2], data.dtype()));
  } else {
    FillZero(outputs[0]);
  }
  CopyKept(data, Axes(inputs), outputs[0]);
}

void RegisterPad(Registry& registry) {
  registry.Add({"Pad", 1, {1, 4}, {}, kAllTypes, Parse<PadOp>});
  registry.Add({"CenterCropPad", 18, {2, 2}, {}, kAllTypes, Parse<CenterCropPadOp>});
}

}  // namespace ortlite
