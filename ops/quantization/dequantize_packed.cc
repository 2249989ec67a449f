// DequantizePacked: the bytes of a tensor from a GGUF file, as floats.
#include <array>
#include <span>
#include <vector>

#include "core/error.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "core/tensor/shape.h"
#include "ops/quantization/gguf_blocks.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

class DequantizePackedOp final : public TensorOp {
 public:
  explicit DequantizePackedOp(NodeDef& node)
      : format_(&FindBlockFormat(node.GetString("format"))),
        codebook_(CodebookOf(*format_)),
        type_{node.GetDType("output_dtype", DType::kFloat32), node.GetInts("shape")},
        blocks_(ElementCount(type_.shape) / format_->values) {
    if (!kFloatTypes.Has(type_.dtype)) Invalid("output_dtype is {}, but must be a float type", Name(type_.dtype));
    if (type_.shape.empty() || type_.shape.back() % format_->values != 0) {
      Invalid("shape is {}, but must end in a multiple of {}, the values in a block of {}", ToString(type_.shape),
              format_->values, format_->name);
    }
  }

  // Quantized weights are meant to stay small.
  bool Foldable() const override { return false; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t bytes = CheckedMultiply(blocks_, format_->bytes);
    if (inputs.Ranked(0, "x", 1).size() != bytes) {
      Invalid("x has {} bytes, but the shape {} takes {} in {}", inputs[0].size(), ToString(type_.shape), bytes,
              format_->name);
    }
    return {type_};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const uint8_t* bytes = inputs[0].values<uint8_t>().data();
    context.threads().ParallelFor(blocks_, int64_t{4} * format_->values, [&](int64_t begin, int64_t end, int) {
      std::array<float, kMostBlockValues> values{};
      for (int64_t block = begin; block < end; ++block) {
        format_->decode(bytes + block * format_->bytes, codebook_.data(), values.data());
        Narrow<float>(std::span(values).first(format_->values), outputs[0], block * format_->values);
      }
    });
  }

 private:
  const BlockFormat* format_;
  std::span<const int8_t> codebook_;
  TensorType type_;
  int64_t blocks_;
};

}  // namespace

void RegisterDequantizePacked(Registry& registry) {
  registry.Add({"DequantizePacked", 29, {}, {}, {DType::kUint8}, Parse<DequantizePackedOp>});
}

}  // namespace ortlite
