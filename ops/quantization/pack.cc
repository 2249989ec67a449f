// Pack and Unpack: small unsigned codes as a stream of bits along one axis.
#include <algorithm>
#include <bit>
#include <limits>
#include <span>
#include <vector>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"

namespace ortlite {
namespace {

constexpr TypeSet kWordTypes = {DType::kUint8, DType::kUint32};

// The bits of one line of words, which lie `stride` words apart. Bit 0 is the lowest of the first word.
class BitStream {
 public:
  BitStream(const Tensor& words, int64_t first, int64_t stride)
      : word_bytes_(BitWidth(words.dtype()) / 8), first_(first), stride_(stride) {}

  // Both go on from where the last call ended. The words must be zero before they are written.
  uint64_t Read(const uint8_t* bytes, int width) {
    uint64_t field = 0;
    for (int done = 0; done < width;) {
      const int count = std::min(width - done, 8 - Shift());
      field |= uint64_t{(bytes[Byte()] >> Shift()) & ((1U << count) - 1)} << done;
      done += count;
      bit_ += count;
    }
    return field;
  }

  void Write(uint8_t* bytes, int width, uint64_t field) {
    for (int done = 0; done < width;) {
      const int count = std::min(width - done, 8 - Shift());
      bytes[Byte()] |= static_cast<uint8_t>(field >> done << Shift());
      done += count;
      bit_ += count;
    }
  }

 private:
  int Shift() const { return static_cast<int>(bit_ % 8); }
  int64_t Byte() const { return (first_ + bit_ / 8 / word_bytes_ * stride_) * word_bytes_ + bit_ / 8 % word_bytes_; }

  int64_t word_bytes_;
  int64_t first_;
  int64_t stride_;
  int64_t bit_ = 0;
};

// Each `group_size` codes are the digits of one number in base `radix`, lowest first, which takes `width` bits.
struct Packing {
  explicit Packing(const NodeDef& node) : axis(node.GetInt("axis", -1)) {
    if (node.Has("bits") == (node.Has("radix") || node.Has("group_size"))) {
      Invalid("it needs either the attribute bits, or radix and group_size");
    }
    const int64_t bits = node.GetInt("bits", 1);
    if (bits < 1 || bits > 8) Invalid("bits is {}, but must lie in [1, 8]", bits);
    radix = node.Has("bits") ? int64_t{1} << bits : node.GetInt("radix");
    group_size = node.Has("bits") ? 1 : node.GetInt("group_size");
    if (radix < 2 || radix > 256) Invalid("radix is {}, but must lie in [2, 256]", radix);
    if (group_size < 1) Invalid("group_size is {}, but must be positive", group_size);
    for (int64_t digit = 0; digit < group_size; ++digit) {
      if (numbers > std::numeric_limits<int64_t>::max() / radix) {
        Invalid("radix={} to the power of group_size={} exceeds 63 bits", radix, group_size);
      }
      numbers *= radix;
    }
    width = static_cast<int>(std::bit_width(static_cast<uint64_t>(numbers - 1)));
  }

  int64_t WordsFor(int64_t codes, DType word) const {
    return CeilDiv(CheckedMultiply(CeilDiv(codes, group_size), width), BitWidth(word));
  }

  int64_t axis;
  int64_t radix = 0;
  int64_t group_size = 0;
  int64_t numbers = 1;  // radix ^ group_size
  int width = 0;
};

class PackOp final : public TensorOp {
 public:
  explicit PackOp(NodeDef& node) : packing_(node), word_(node.GetDType("output_type", DType::kUint8)) {
    if (!kWordTypes.Has(word_)) Invalid("output_type is {}, not one of {}", Name(word_), ToString(kWordTypes));
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    Shape shape = inputs[0].shape();
    int64_t& length = shape[NormalizeAxis(packing_.axis, inputs[0].rank())];
    length = packing_.WordsFor(length, word_);
    return {{word_, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const int axis = NormalizeAxis(packing_.axis, inputs[0].rank());
    const auto [outer, length, inner] = AroundAxis(inputs[0].shape(), axis);
    Tensor& words = outputs[0];
    FillZero(words);
    for (int64_t line = 0; line < outer * inner; ++line) {
      const uint8_t* codes = &inputs[0].values<uint8_t>()[line / inner * length * inner + line % inner];
      BitStream stream(words, line / inner * words.shape()[axis] * inner + line % inner, inner);
      for (int64_t first = 0; first < length; first += packing_.group_size) {
        uint64_t number = 0;
        for (int64_t at = std::min(first + packing_.group_size, length) - 1; at >= first; --at) {
          const int64_t code = codes[at * inner];
          if (code >= packing_.radix) Invalid("the code {} is not below {}", code, packing_.radix);
          number = number * packing_.radix + code;
        }
        stream.Write(static_cast<uint8_t*>(words.data()), packing_.width, number);
      }
    }
  }

 private:
  Packing packing_;
  DType word_;
};

// Inputs: the words, the number of codes along the axis.
class UnpackOp final : public TensorOp {
 public:
  explicit UnpackOp(NodeDef& node) : packing_(node) {}

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t count = inputs.Int(1, "count");
    if (count < 0) Invalid("count is negative: {}", count);
    Shape shape = inputs[0].shape();
    int64_t& length = shape[NormalizeAxis(packing_.axis, inputs[0].rank())];
    if (const int64_t words = packing_.WordsFor(count, inputs[0].dtype()); words != length) {
      Invalid("{} codes take {} words, but the axis has {}", count, words, length);
    }
    length = count;
    return {{DType::kUint8, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& words = inputs[0];
    const int axis = NormalizeAxis(packing_.axis, words.rank());
    const auto [outer, length, inner] = AroundAxis(outputs[0].shape(), axis);
    for (int64_t line = 0; line < outer * inner; ++line) {
      uint8_t* codes = &outputs[0].values<uint8_t>()[line / inner * length * inner + line % inner];
      BitStream stream(words, line / inner * words.shape()[axis] * inner + line % inner, inner);
      for (int64_t first = 0; first < length; first += packing_.group_size) {
        auto number = static_cast<int64_t>(stream.Read(static_cast<const uint8_t*>(words.data()), packing_.width));
        if (number >= packing_.numbers) Invalid("a group holds {}, which is not below {}", number, packing_.numbers);
        for (int64_t at = first; at < std::min(first + packing_.group_size, length); ++at) {
          codes[at * inner] = static_cast<uint8_t>(number % packing_.radix);
          number /= packing_.radix;
        }
      }
    }
  }

 private:
  Packing packing_;
};

}  // namespace

void RegisterPack(Registry& registry) {
  registry.Add({"Pack", 29, {}, {}, {DType::kUint8}, Parse<PackOp>});
  registry.Add({"Unpack", 29, {2, 2}, {}, kWordTypes, Parse<UnpackOp>});
}

}  // namespace ortlite
