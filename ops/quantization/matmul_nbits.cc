// com.microsoft's MatMulNBits: floats times weights of 2, 4 or 8 bits that are quantized in blocks along K.
#include "ops/quantization/matmul_nbits.h"

#include <algorithm>
#include <memory>

#include "core/graph/builder.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

class BlockWeightsOp final : public UnpackWeightsOp {
 public:
  explicit BlockWeightsOp(const NodeDef& node)
      : rows_(node.GetInt("N")),
        depth_(node.GetInt("K")),
        bits_(node.GetInt("bits", 4)),
        block_size_(node.GetInt("block_size")) {
    if (rows_ < 1 || depth_ < 1) Invalid("N and K must be positive, but are {} and {}", rows_, depth_);
    if (bits_ != 2 && bits_ != 4 && bits_ != 8) Unsupported("bits is {}, but only 2, 4 and 8 are known", bits_);
    if (block_size_ < 16 || (block_size_ & (block_size_ - 1)) != 0) {
      Invalid("block_size must be a power of two from 16 up, but is {}", block_size_);
    }
    const int64_t layout = node.GetInt("weight_prepacked", 0);
    if (layout != 0) Unsupported("weight_prepacked={} names a layout that is private to another runtime", layout);
    blocks_ = CeilDiv(depth_, block_size_);
    row_bytes_ = CheckedMultiply(blocks_, block_size_ / 8 * bits_);
  }

  int bits() const override { return static_cast<int>(bits_); }
  int64_t block_size() const override { return block_size_; }

  // Quantized weights are meant to stay small.
  bool Foldable() const override { return false; }
  bool AllowsWidening() const override { return false; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const auto check = [&](int index, std::string_view what, TypeSet types, int64_t rows, int64_t columns) {
      if (inputs.Typed(index, what, types).size() == CheckedMultiply(rows, columns)) return;
      Invalid("{} has shape {}, but N={}, K={}, bits={} and block_size={} need {} rows of {}", what,
              ToString(inputs[index].shape()), rows_, depth_, bits_, block_size_, rows, columns);
    };
    check(0, "B", {DType::kUint8}, rows_, row_bytes_);
    check(1, "scales", kFloatTypes, rows_, blocks_);
    if (inputs.has(2)) {
      check(2, "zero_points", kFloatTypes | TypeSet{DType::kUint8}, rows_,
            inputs[2].dtype() == DType::kUint8 ? ZeroPointBytes() : blocks_);
    }
    if (inputs.has(3) && inputs[3].size() != depth_) check(3, "g_idx", kIndexTypes, blocks_, block_size_);
    if (inputs.has(3)) inputs.Typed(3, "g_idx", kIndexTypes);
    return {{DType::kFloat32, {rows_, depth_}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const std::vector<int64_t> block_of = BlockOfEachColumn(inputs);
    const std::vector<float> scales = Widen<float>(inputs[1]);
    const std::vector<float> zeros = ZeroPoints(inputs);
    const uint8_t* packed = inputs[0].values<uint8_t>().data();
    float* weights = outputs[0].values<float>().data();
    context.threads().ParallelFor(rows_, 4 * depth_, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t k = 0; k < depth_; ++k) {
          const int64_t block = row * blocks_ + block_of[k];
          weights[row * depth_ + k] = (Field(packed + row * row_bytes_, k) - zeros[block]) * scales[block];
        }
      }
    });
  }

  std::vector<float> ZeroPoints(const Inputs& inputs) const override {
    if (inputs.has(2) && inputs[2].dtype() != DType::kUint8) return Widen<float>(inputs[2]);
    std::vector<float> zeros(rows_ * blocks_, static_cast<float>(1 << (bits_ - 1)));
    for (int64_t row = 0; inputs.has(2) && row < rows_; ++row) {
      const uint8_t* packed = &inputs[2].values<uint8_t>()[row * ZeroPointBytes()];
      for (int64_t block = 0; block < blocks_; ++block) zeros[row * blocks_ + block] = Field(packed, block);
    }
    return zeros;
  }

 private:
  int64_t ZeroPointBytes() const { return CeilDiv(blocks_ * bits_, 8); }

  // The first field is in the low bits.
  float Field(const uint8_t* bytes, int64_t index) const {
    const int64_t bit = index * bits_;
    return static_cast<float>((bytes[bit >> 3] >> (bit & 7)) & ((1 << bits_) - 1));
  }

  std::vector<int64_t> BlockOfEachColumn(const Inputs& inputs) const {
    std::vector<int64_t> blocks = inputs.has(3) ? Widen<int64_t>(inputs[3]) : ScratchVector<int64_t>(depth_);
    for (int64_t k = 0; k < depth_; ++k) {
      if (!inputs.has(3)) blocks[k] = k / block_size_;
      if (blocks[k] < 0 || blocks[k] >= blocks_) Invalid("g_idx holds {}, but there are {} blocks", blocks[k], blocks_);
    }
    return blocks;
  }

  int64_t rows_;
  int64_t depth_;
  int64_t bits_;
  int64_t block_size_;
  int64_t blocks_ = 0;
  int64_t row_bytes_ = 0;
};

// Inputs: A, those of UnpackWeightsOp, the optional bias.
class MatMulNBitsOp final : public CompositeOp {
 public:
  explicit MatMulNBitsOp(NodeDef& node) : unpack_(std::make_shared<BlockWeightsOp>(node)) {
    node.Ignore({"accuracy_level"});  // It only permits less accuracy.
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire weights = builder.AddOp(unpack_, {inputs[1], inputs[2], inputs[3], inputs[4]})[0];
    Wire result = builder.Add("MatMul", {builder.Cast(inputs[0], DType::kFloat32), builder.Transpose(weights, {1, 0})});
    if (const Wire& bias = inputs[5]) {
      if (TypeOf(bias.tensor()) != TensorType{inputs[0].dtype(), {weights.shape()[0]}}) {
        Invalid("the bias is {}, but A is {} and N is {}", ToString(TypeOf(bias.tensor())), Name(inputs[0].dtype()),
                weights.shape()[0]);
      }
      result = builder.Add("Add", {result, builder.Cast(bias, DType::kFloat32)});
    }
    return {builder.Cast(result, inputs[0].dtype())};
  }

 private:
  OpPointer unpack_;
};

}  // namespace

void RegisterMatMulNBits(Registry& registry) {
  registry.Add(
      {"MatMulNBits", 1, {3, 6}, {}, kHalfTypes | TypeSet{DType::kFloat32}, Parse<MatMulNBitsOp>, kMicrosoftDomain});
}

}  // namespace ortlite
