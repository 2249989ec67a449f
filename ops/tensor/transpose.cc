// Transpose, and the operators that are one between two reshapes: DepthToSpace and SpaceToDepth.
#include "ops/tensor/transpose.h"

#include <numeric>

#include "core/graph/builder.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

int64_t BlockSize(const NodeDef& node) {
  const int64_t block = node.GetInt("blocksize");
  if (block < 1) Invalid("blocksize must be positive, but is {}", block);
  return block;
}

// Whether the depth counts through the channels within each place of a block, or the other way round.
bool BlocksFirst(const NodeDef& node) { return node.GetChoice("mode", {"CRD", "DCR"}, true); }

class DepthToSpaceOp final : public CompositeOp {
 public:
  explicit DepthToSpaceOp(NodeDef& node) : block_(BlockSize(node)), blocks_first_(BlocksFirst(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Shape shape = TensorInputs(inputs).Ranked(0, "the input", 4).shape();
    const int64_t area = CheckedMultiply(block_, block_);
    if (shape[1] % area != 0) Invalid("{} channels are no multiple of the square of blocksize {}", shape[1], block_);
    const int64_t channels = shape[1] / area;
    const Wire blocks =
        builder.Reshape(inputs[0], blocks_first_ ? Shape{shape[0], block_, block_, channels, shape[2], shape[3]}
                                                 : Shape{shape[0], channels, block_, block_, shape[2], shape[3]});
    const Wire spread = builder.Transpose(blocks, blocks_first_ ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3});
    return {builder.Reshape(
        spread, {shape[0], channels, CheckedMultiply(shape[2], block_), CheckedMultiply(shape[3], block_)})};
  }

 private:
  int64_t block_;
  bool blocks_first_;
};

class SpaceToDepthOp final : public CompositeOp {
 public:
  explicit SpaceToDepthOp(NodeDef& node) : block_(BlockSize(node)), blocks_first_(BlocksFirst(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Shape shape = TensorInputs(inputs).Ranked(0, "the input", 4).shape();
    if (shape[2] % block_ != 0 || shape[3] % block_ != 0) {
      Invalid("the height and width of {} must be multiples of blocksize {}", ToString(shape), block_);
    }
    const int64_t channels = CheckedMultiply(shape[1], CheckedMultiply(block_, block_));
    const int64_t height = shape[2] / block_;
    const int64_t width = shape[3] / block_;
    const Wire blocks = builder.Reshape(inputs[0], {shape[0], shape[1], height, block_, width, block_});
    const Wire stacked = builder.Transpose(blocks, blocks_first_ ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4});
    return {builder.Reshape(stacked, {shape[0], channels, height, width})};
  }

 private:
  int64_t block_;
  bool blocks_first_;
};

}  // namespace

TransposeOp::TransposeOp(NodeDef& node) : permutation_(node.GetInts("perm")) {}

std::vector<int> TransposeOp::Permutation(int rank) const {
  if (permutation_.empty()) {
    std::vector<int> reversed(rank);
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return reversed;
  }
  if (std::ssize(permutation_) != rank) Invalid("perm {} must list all {} axes", ToString(permutation_), rank);
  return NormalizeAxes(permutation_, rank);
}

std::vector<TensorType> TransposeOp::Infer(const Inputs& inputs) const {
  Shape shape;
  for (const int axis : Permutation(inputs[0].rank())) shape.push_back(inputs[0].shape()[axis]);
  return {{inputs[0].dtype(), shape}};
}

std::optional<Layout> TransposeOp::View(const Inputs& inputs, const Strides& strides, int /*output*/,
                                        const Shape& /*shape*/) const {
  Layout layout;
  for (const int axis : Permutation(inputs[0].rank())) layout.strides.push_back(strides[axis]);
  return layout;
}

void RegisterTranspose(Registry& registry) {
  registry.Add({"Transpose", 1, {}, {}, kAllTypes, Parse<TransposeOp>});
  registry.Add({"DepthToSpace", 1, {}, {}, kAllTypes, Parse<DepthToSpaceOp>});
  registry.Add({"SpaceToDepth", 1, {}, {}, kAllTypes, Parse<SpaceToDepthOp>});
}

}  // namespace ortlite
