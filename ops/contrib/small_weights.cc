// Products and look-ups whose weights have 4 or 8 bits, in formats other than that of MatMulNBits.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/contrib/formulas.h"
#include "ops/quantization/gguf_blocks.h"
#include "ops/quantization/level_weights.h"
#include "ops/quantization/parts.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

constexpr TypeSet kDataTypes = kHalfTypes | TypeSet{DType::kFloat32};

// The two formats of bitsandbytes. NF4's levels are quantiles of the normal distribution.
constexpr Levels kFp4 = {{0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F,  //
                          -0.0F, -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
                         true};
constexpr Levels kNf4 = {{-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
                          0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
                         true};
constexpr Levels kE2M1 = {{0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6}};

// data x weights + bias, in float32, for weights [N, K].
Wire Project(Builder& builder, const Wire& data, const Wire& weights, const Wire& bias = {}) {
  RequireShape(TensorInputs({bias}), 0, "bias", {weights.shape()[0]});
  const Wire product = builder.Add("MatMul", {Widened(builder, data), builder.Transpose(weights, {1, 0})});
  return Plus(builder, product, Widened(builder, bias));
}

int64_t BlockSize(const NodeDef& node, std::optional<int64_t> fallback) {
  const int64_t size = node.GetInt("block_size", fallback);
  if (size < 1) Invalid("block_size must be positive, not {}", size);
  return size;
}

// Inputs: A, the codes of [N, K], a scale for each block of them. The blocks run on from row to row.
class MatMulBnb4Op final : public CompositeOp {
 public:
  explicit MatMulBnb4Op(NodeDef& node)
      : shape_{node.GetInt("N"), node.GetInt("K")},
        block_size_(BlockSize(node, std::nullopt)),
        transposed_(node.GetBool("transB", true)) {
    node.Ignore({"training_mode"});  // It says whether a gradient will be wanted.
    const int64_t format = node.GetInt("quant_type");
    if (format != 0 && format != 1) Invalid("quant_type must be 0 for FP4 or 1 for NF4, not {}", format);
    levels_ = format == 0 ? &kFp4 : &kNf4;
    if (std::ranges::min(shape_) < 1) Invalid("N and K must be positive, but are {} and {}", shape_[0], shape_[1]);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const int64_t count = ElementCount(shape_);
    const auto require = [&](int input, std::string_view what, TypeSet types, int64_t size) {
      if (tensors.Typed(input, what, types).size() == size) return;
      Invalid("{} has the shape {}, but N={}, K={} and block_size={} need {} elements", what,
              ToString(tensors[input].shape()), shape_[0], shape_[1], block_size_, size);
    };
    require(1, "B", {DType::kUint8}, CeilDiv(count, 2));
    require(2, "absmax", kDataTypes, CeilDiv(count, block_size_));
    const Shape rows = shape_[1] % block_size_ == 0 ? shape_ : Shape{1, count};
    const Wire scales = builder.Reshape(Widened(builder, inputs[2]), {rows[0], -1});
    const auto unpack = std::make_shared<LevelWeightsOp>(*levels_, rows, block_size_);
    const Wire weights = builder.Reshape(builder.AddOp(unpack, {inputs[1], scales})[0], shape_);
    const Wire product = transposed_ ? Project(builder, inputs[0], weights)
                                     : builder.Add("MatMul", {Widened(builder, inputs[0]), weights});
    return {builder.Cast(product, inputs[0].dtype())};
  }

 private:
  Shape shape_;
  int64_t block_size_;
  bool transposed_;
  const Levels* levels_;
};

class MatMulFp4Op final : public CompositeOp {
 public:
  explicit MatMulFp4Op(NodeDef& node) : block_size_(BlockSize(node, 16)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.Typed(kCodes, "B", {DType::kUint8});
    tensors.Typed(kScales, "weight_scale", {DType::kUint8});
    tensors.Typed(kOverallScale, "weight_scale_2", {DType::kFloat32});
    Shape shape = tensors.Ranked(kCodes, "B", 2).shape();
    shape[1] = CheckedMultiply(shape[1], 2);
    RequireShape(tensors, kScales, "weight_scale", {shape[0], CeilDiv(shape[1], block_size_)});
    const Wire small = builder.Add("BitCast", {inputs[kScales]}, {{"to", DType::kFloat8E4M3FN}});
    const Wire scales = builder.Add(
        "Mul", {builder.Cast(small, DType::kFloat32), PerTensor(builder, inputs[kOverallScale], "weight_scale_2")});
    const auto unpack = std::make_shared<LevelWeightsOp>(kE2M1, shape, block_size_);
    const Wire weights = builder.AddOp(unpack, {inputs[kCodes], scales})[0];
    return {builder.Cast(Project(builder, inputs[kData], weights, inputs[kBias]), inputs[kData].dtype())};
  }

 private:
  // By the operator's definition kDataScale has no effect.
  enum Input : uint8_t { kData, kCodes, kScales, kOverallScale, kDataScale, kBias };

  int64_t block_size_;
};

class MatMulFp8Op final : public CompositeOp {
 public:
  explicit MatMulFp8Op(NodeDef& node) : block_size_(BlockSize(node, 128)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.Typed(kCodes, "B", {DType::kFloat8E4M3FN});
    tensors.Ranked(kCodes, "B", 2);
    tensors.Typed(kScales, "b_scale", {DType::kFloat32});
    const Wire weights =
        builder.Add("DequantizeLinear", {inputs[kCodes], inputs[kScales]}, {{"axis", 1}, {"block_size", block_size_}});
    Wire data = Widened(builder, inputs[kData]);
    if (const Wire scale = PerTensor(builder, inputs[kDataScale], "a_scale")) {
      const Wire codes = builder.Add("QuantizeLinear", {data, scale}, {{"output_dtype", DType::kFloat8E4M3FN}});
      data = builder.Add("DequantizeLinear", {codes, scale});
    }
    return {builder.Cast(Project(builder, data, weights, inputs[kBias]), inputs[kData].dtype())};
  }

 private:
  enum Input : uint8_t { kData, kCodes, kScales, kDataScale, kBias };

  int64_t block_size_;
};

// Takes MatMulFpQ4's bytes apart into the codes [N, K], scales and zero points of DequantizeLinear. Inputs: the bytes,
// and the shape [K, N]. Each column of the product is a row of blocks, and a block is
//   scale 4, zero point 1 (else it is 8), and 16 bytes for each 32 codes: the first 16 in the low bits.
class SplitBlocksOp final : public TensorOp {
 public:
  explicit SplitBlocksOp(const NodeDef& node) {
    const int64_t format = node.GetInt("blk_quant_type", 1);
    if (format < 0 || format > 4 || format == 3) Invalid("blk_quant_type must be 0, 1, 2 or 4, not {}", format);
    block_size_ = 32 * std::max<int64_t>(format, 1);
    header_bytes_ = format == 1 ? 5 : 4;
  }

  int64_t block_size() const { return block_size_; }

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Ints shape = inputs.Ints(1, "B_shape");
    if (shape.size() != 2 || ElementCount(shape) == 0) Invalid("B_shape must be K and N, not {}", ToString(shape));
    const Shape blocks = {shape[1], CeilDiv(shape[0], block_size_)};
    const int64_t bytes = CheckedMultiply(ElementCount(blocks), block_bytes());
    if (inputs.Typed(0, "B", {DType::kUint8}).size() != bytes)
      Invalid("B has {} bytes, but the shape {} takes {}", inputs[0].size(), ToString(shape), bytes);
    return {{DType::kUint4, {shape[1], shape[0]}}, {DType::kFloat32, blocks}, {DType::kUint4, blocks}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const int64_t depth = outputs[0].shape()[1];
    const int64_t per_row = outputs[1].shape()[1];
    FillZero(outputs[0]);
    FillZero(outputs[2]);
    for (int64_t block = 0; block < outputs[1].size(); ++block) {
      const uint8_t* bytes = &inputs[0].values<uint8_t>()[block * block_bytes()];
      std::memcpy(&outputs[1].values<float>()[block], bytes, sizeof(float));
      SetPackedElement(outputs[2], block, header_bytes_ > 4 ? bytes[4] & 15 : 8);
      const int64_t first = block % per_row * block_size_;
      for (int64_t k = 0; k < std::min(block_size_, depth - first); ++k) {
        const int pair = bytes[header_bytes_ + k / 32 * 16 + k % 16];
        SetPackedElement(outputs[0], block / per_row * depth + first + k, k % 32 < 16 ? pair & 15 : pair >> 4);
      }
    }
  }

 private:
  int64_t block_bytes() const { return header_bytes_ + block_size_ / 2; }

  int64_t block_size_;
  int64_t header_bytes_;
};

class MatMulFpQ4Op final : public CompositeOp {
 public:
  explicit MatMulFpQ4Op(NodeDef& node) : split_(std::make_shared<SplitBlocksOp>(node)) {}

  bool ReadsValue(int input) const override { return input == 2; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire weights = builder.Add("DequantizeLinear", builder.AddOp(split_, {inputs[1], inputs[2]}),
                                     {{"axis", 1}, {"block_size", split_->block_size()}});
    return {Project(builder, inputs[0], weights)};
  }

 private:
  std::shared_ptr<const SplitBlocksOp> split_;
};

// Looks up rows of a table from a GGUF file. By its definition, an index that is out of range gives the first row.
class GatherPackedOp final : public TensorOp {
 public:
  explicit GatherPackedOp(NodeDef& node)
      : width_(node.GetInt("K")), dtype_(node.GetDType("output_dtype", DType::kBfloat16)) {
    const int64_t number = node.GetInt("packed_type");
    const auto* type = std::ranges::find(kTypes, number, &PackedType::number);
    if (type == kTypes.end()) Unsupported("packed_type={} is unknown", number);
    plain_ = type->plain;
    if (plain_ == DType::kUndefined) {
      format_ = &FindBlockFormat(type->format);
      codebook_ = CodebookOf(*format_);
    }
    const int values = format_ != nullptr ? format_->values : 1;
    if (width_ < 1 || width_ % values != 0) Invalid("K must be a positive multiple of {}, not {}", values, width_);
    row_bytes_ = format_ != nullptr ? CheckedMultiply(width_ / values, format_->bytes) : ByteCount(plain_, width_);
    if (!kDataTypes.Has(dtype_)) Invalid("output_dtype is {}, but must be {}", Name(dtype_), ToString(kDataTypes));
  }

  bool AllowsWidening() const override { return false; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    RequireShape(inputs, 0, "data", {std::max<int64_t>(inputs.Ranked(0, "data", 2).shape()[0], 1), row_bytes_});
    Shape shape = inputs.Typed(1, "indices", kIndexTypes).shape();
    shape.push_back(width_);
    return {{dtype_, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const std::vector<int64_t> indices = Widen<int64_t>(inputs[1]);
    context.threads().ParallelFor(std::ssize(indices), 4 * width_, [&](int64_t begin, int64_t end, int /*worker*/) {
      std::vector<float> row(width_);
      for (int64_t place = begin; place < end; ++place) {
        const int64_t index = indices[place] >= 0 && indices[place] < inputs[0].shape()[0] ? indices[place] : 0;
        Decode(&inputs[0].values<uint8_t>()[index * row_bytes_], row);
        Narrow<float>(row, outputs[0], place * width_);
      }
    });
  }

 private:
  struct PackedType {
    int64_t number;  // As in ggml.
    std::string_view format;
    DType plain = DType::kUndefined;
  };
  static const std::array<PackedType, 15> kTypes;

  void Decode(const uint8_t* bytes, std::span<float> row) const {
    if (format_ == nullptr) {
      Tensor aligned = UninitializedTensor(plain_, {width_});
      std::memcpy(aligned.data(), bytes, row_bytes_);
      return Widen<float>(aligned, 0, row);
    }
    for (int64_t block = 0; block < width_ / format_->values; ++block)
      format_->decode(bytes + block * format_->bytes, codebook_.data(), &row[block * format_->values]);
  }

  int64_t width_;
  DType dtype_;
  DType plain_;
  const BlockFormat* format_ = nullptr;  // Unless the table holds floats of the type plain_.
  std::span<const int8_t> codebook_;
  int64_t row_bytes_;
};

const std::array<GatherPackedOp::PackedType, 15> GatherPackedOp::kTypes = {{
    {0, "", DType::kFloat32},
    {1, "", DType::kFloat16},
    {2, "gguf:q4_0"},
    {6, "gguf:q5_0"},
    {8, "gguf:q8_0"},
    {13, "gguf:q5_k"},
    {14, "gguf:q6_k"},
    {16, "gguf:iq2_xxs"},
    {17, "gguf:iq2_xs"},
    {18, "gguf:iq3_xxs"},
    {20, "gguf:iq4_nl"},
    {22, "gguf:iq2_s"},
    {23, "gguf:iq4_xs"},
    {30, "", DType::kBfloat16},
    {42, "gguf:q2_0"},
}};

}  // namespace

void RegisterSmallWeights(Registry& registry) {
  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add({"GatherPacked", 1, {2, 2}, {}, {DType::kUint8}, Parse<GatherPackedOp>, kDomain});
  registry.Add({"MatMulBlockQuantizedFp4Weight", 1, {4, 6}, {}, kDataTypes, Parse<MatMulFp4Op>, kDomain});
  registry.Add({"MatMulBlockQuantizedFp8Weight", 1, {3, 5}, {}, kDataTypes, Parse<MatMulFp8Op>, kDomain});
  registry.Add({"MatMulBnb4", 1, {3, 3}, {}, kDataTypes, Parse<MatMulBnb4Op>, kDomain});
  registry.Add({"MatMulFpQ4", 1, {3, 3}, {}, {DType::kFloat32}, Parse<MatMulFpQ4Op>, kDomain});
}

}  // namespace ortlite
