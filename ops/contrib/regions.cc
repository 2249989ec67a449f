// Operators that sample or pool a region which data chooses: a box, a mask, or the letters of a word.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/contrib/formulas.h"
#include "ops/nn/window.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// Inputs: pictures, boxes as y1, x1, y2, x2 in [0, 1], the picture of each box, the height and width of the crops.
// A crop's corner pixels lie on its box's corners.
class CropAndResizeOp final : public TensorOp {
 public:
  explicit CropAndResizeOp(NodeDef& node)
      : nearest_(node.GetChoice("mode", {"bilinear", "nearest"}, 0) != 0),
        outside_(node.GetFloat("extrapolation_value", 0)) {}

  bool ReadsValue(int input) const override { return input == 3; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.RequireSameType(0, 2);
    inputs.Typed(2, "batch_indices", kIndexTypes);
    const int64_t boxes = inputs.Ranked(2, "batch_indices", 1).size();
    RequireShape(inputs, 1, "rois", {boxes, 4});
    const Ints sizes = inputs.Ints(3, "crop_size");
    if (sizes.size() != 2 || std::ranges::min(sizes) < 1)
      Invalid("crop_size must be a positive height and width, not {}", ToString(sizes));
    return {{inputs[0].dtype(), {boxes, inputs.Ranked(0, "X", 4).shape()[1], sizes[0], sizes[1]}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const Shape& from = inputs[0].shape();
    const Shape& to = outputs[0].shape();
    const Ints pictures = Widen<int64_t>(inputs[2]);
    for (const int64_t picture : pictures) {
      if (picture < 0 || picture >= from[0])
        Invalid("batch_indices holds {}, but there are {} pictures", picture, from[0]);
    }
    const std::vector<float> boxes = Widen<float>(inputs[1]);
    const std::vector<float> pixels = Widen<float>(inputs[0]);
    context.threads().ParallelFor(to[0] * to[1], 8 * to[2] * to[3], [&](int64_t begin, int64_t end, int /*worker*/) {
      std::vector<float> line = ScratchVector<float>(to[3]);
      for (int64_t item = begin; item < end; ++item) {
        const float* box = &boxes[item / to[1] * 4];
        const float* plane = pixels.data() + (pictures[item / to[1]] * from[1] + item % to[1]) * from[2] * from[3];
        for (int64_t row = 0; row < to[2]; ++row) {
          const std::optional<Tap> y = TapAt(box[0], box[2], from[2], row, to[2]);
          for (int64_t column = 0; column < to[3]; ++column) {
            const std::optional<Tap> x = TapAt(box[1], box[3], from[3], column, to[3]);
            line[column] =
                x && y ? y->Mix(x->Read(plane + y->low * from[3]), x->Read(plane + y->high * from[3])) : outside_;
          }
          Narrow<float>(line, outputs[0], (item * to[2] + row) * to[3]);
        }
      }
    });
  }

 private:
  struct Tap {
    int64_t low;
    int64_t high;
    float share;  // Of `high`.

    float Mix(float first, float second) const { return low == high ? first : first + (second - first) * share; }
    float Read(const float* line) const { return Mix(line[low], line[high]); }
  };

  // For point `index` of `count` from `start` to `end`, on an axis of `size`. Nothing if it lies outside.
  std::optional<Tap> TapAt(float start, float end, int64_t size, int64_t index, int64_t count) const {
    const auto last = static_cast<float>(size - 1);
    float place = count == 1 ? 0.5F * (start + end) * last : end * last;
    if (index < count - 1)
      place = start * last + static_cast<float>(index) * ((end - start) * last / static_cast<float>(count - 1));
    if (!(place >= 0 && place <= last)) return std::nullopt;
    if (nearest_) place = std::round(place);
    const int64_t low = std::min(static_cast<int64_t>(place), size - 1);
    return Tap{low, std::min(static_cast<int64_t>(std::ceil(place)), size - 1), place - static_cast<float>(low)};
  }

  bool nearest_;
  float outside_;
};

// A MaxPool in which each line of a window ends ahead of its first zero in the mask. The operator has no definition,
// so this follows onnxruntime's kernel: with several axes the mask's first element counts as 1, and plane p of the
// data reads the mask from the element (p * size of a plane) % (number of its planes) on.
class MaskedMaxPoolOp final : public TensorOp {
 public:
  explicit MaskedMaxPoolOp(NodeDef& node) : window_(node) {
    node.Ignore({"storage_order"});  // It gives no indices.
    RefuseAttributes(node, {"dilations"});
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const std::span<const int64_t> sizes = SpatialSizes(inputs[0]);
    const Tensor& mask = inputs.Typed(1, "the mask", {DType::kInt32});
    if (!std::ranges::equal(SpatialSizes(mask), sizes) || mask.size() == 0)
      Invalid("the mask {} does not fit the input {}", ToString(mask.shape()), ToString(inputs[0].shape()));
    const Shape& shape = inputs[0].shape();
    return {{DType::kFloat32, OutputShape(shape[0], shape[1], window_.Slide(sizes, window_.kernel_shape))}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Window window = window_.Slide(SpatialSizes(inputs[0]), window_.kernel_shape);
    const int64_t plane = ElementCount(SpatialSizes(inputs[0]));
    const int64_t positions = ElementCount(SpatialSizes(outputs[0]));
    Ints cells = ScratchVector<int64_t>(ElementCount(window_.kernel_shape));
    for (int64_t item = 0; item < outputs[0].size(); ++item) {
      CountWork(std::ssize(cells));
      const int64_t first = item / positions * plane;
      const int32_t* mask = &inputs[1].values<int32_t>()[first % (inputs[1].size() / plane)];
      WindowCells(window, item % positions, cells);
      float most = std::numeric_limits<float>::lowest();
      bool ended = false;
      for (int64_t tap = 0; tap < std::ssize(cells); ++tap) {
        if (tap % window.back().kernel == 0) ended = false;
        if (cells[tap] < 0) continue;
        ended = ended || (mask[cells[tap]] == 0 && (cells[tap] > 0 || window.size() == 1));
        if (!ended) most = std::max(most, inputs[0].values<float>()[first + cells[tap]]);
      }
      outputs[0].values<float>()[item] = most;
    }
  }

 private:
  WindowAttributes window_;
};

// Each row of the first input spells a word in positive numbers, padded with zeros. Its letters are looked up and
// convolved, and the result is the tanh of each filter's largest response. An empty word gives zeros.
class WordConvEmbeddingOp final : public CompositeOp {
 public:
  explicit WordConvEmbeddingOp(NodeDef& node)
      : stated_{node.GetInt("embedding_size", -1), 1, node.GetInt("conv_window_size", -1),
                node.GetInt("char_embedding_size", -1)} {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Wire& words = inputs[kWords];
    const Shape& shape = tensors.Ranked(kWords, "Sequence", 2).shape();
    Shape filters = tensors.Ranked(kWeights, "W", 4).shape();
    std::ranges::transform(stated_, filters, filters.begin(),
                           [](int64_t stated, int64_t size) { return stated == -1 ? size : stated; });
    RequireShape(tensors, kWeights, "W", filters);
    const int64_t alphabet = tensors.Ranked(kLetters, "C", 2).shape()[0];
    RequireShape(tensors, kLetters, "C", {alphabet, filters[3]});

    const Wire letters = builder.Add("Gather", {inputs[kLetters], StrictIndices(builder, words, alphabet)});
    const Wire weights = builder.Reshape(inputs[kWeights], {filters[0], filters[2], filters[3]});
    const Wire responses = builder.Add(
        "Conv", {builder.Transpose(letters, {0, 2, 1}), builder.Transpose(weights, {0, 2, 1}), inputs[kBias]});
    // A word that is shorter than the filters still has one response.
    const Wire present = WithNumber(builder, "Greater", words, 0);
    const Wire lengths =
        builder.Reshape(SumAlong(builder, builder.Cast(present, DType::kInt64), 1, false), {shape[0], 1, 1});
    const Wire ends = Positions(builder, {LastSize(responses)}, filters[2]);
    const Wire inside =
        builder.Add("LessOrEqual", {ends, builder.Add("Max", {lengths, builder.IntList({filters[2]})})});
    const Wire lowest = builder.Scalar(responses.dtype(), -std::numeric_limits<double>::infinity());
    const Wire largest = builder.Add(
        "ReduceMax", {builder.Add("Where", {inside, responses, lowest}), builder.IntList({2})}, {{"keepdims", 0}});
    return {builder.Add("Where", {builder.Slice(present, 1, 0, 1), builder.Add("Tanh", {largest}),
                                  builder.Scalar(largest.dtype(), 0)})};
  }

 private:
  enum Input : uint8_t { kWords, kWeights, kBias, kLetters };

  Shape stated_;  // That of the weights, with -1 for any size.
};

}  // namespace

void RegisterRegions(Registry& registry) {
  constexpr TypeSet kTypes = kHalfTypes | TypeSet{DType::kFloat32};
  registry.Add({"CropAndResize", 1, {4, 4}, {}, kTypes, Parse<CropAndResizeOp>, kMicrosoftDomain});
  registry.Add({"MaxpoolWithMask", 1, {2, 2}, {}, {DType::kFloat32}, Parse<MaskedMaxPoolOp>, kMicrosoftDomain});
  registry.Add({"WordConvEmbedding", 1, {4, 4}, {}, kIndexTypes, Parse<WordConvEmbeddingOp>, kMicrosoftDomain});
}

}  // namespace ortlite
