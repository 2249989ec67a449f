// Cast, CastLike and BitCast.
#include "ops/tensor/cast.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>

#include "core/graph/builder.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "core/tensor/element_as.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"
#include "ops/tensor/cast_target.h"

namespace ortlite {
namespace {

// Elements converted at a time: they stay in the first-level cache, and no two chunks share a packed byte.
constexpr int64_t kChunk = 1024;

constexpr TypeSet kRealFloatTypes = kFloatTypes | kTinyFloatTypes;
constexpr TypeSet kCastTypes = kNumericTypes | kBoolType | kStringType | kTinyFloatTypes | kTinyIntegerTypes;

template <typename Wide>
void ConvertThrough(const Tensor& input, int64_t begin, int64_t end, Tensor& output) {
  const auto count = static_cast<size_t>(end - begin);
  if (output.dtype() == kDTypeOf<Wide>)
    return Widen<Wide>(input, begin, {static_cast<Wide*>(output.data()) + begin, count});
  if (input.dtype() == kDTypeOf<Wide>)
    return Narrow<Wide>({static_cast<const Wide*>(input.data()) + begin, count}, output, begin);
  std::array<Wide, kChunk> buffer;
  for (int64_t first = begin; first < end; first += kChunk) {
    const std::span<Wide> chunk(buffer.data(), std::min(kChunk, end - first));
    Widen(input, first, chunk);
    Narrow<Wide>(chunk, output, first);
  }
}

// The wide type holds either side exactly, so nothing is rounded twice.
void ConvertNumbers(const Tensor& input, int64_t begin, int64_t end, Tensor& output) {
  const DType from = input.dtype();
  const DType to = output.dtype();
  if (to == DType::kFloat32) return ConvertThrough<float>(input, begin, end, output);
  if (from == DType::kUint64) return ConvertThrough<uint64_t>(input, begin, end, output);
  // Floats wrap into the short integers, as they do in numpy and PyTorch, and saturate into the long ones. Narrow
  // itself rounds and wraps them into the 4- and 2-bit ones.
  const bool wraps = kIntegerTypes.Has(to) && BitWidth(to) < 32;
  if (!kRealFloatTypes.Has(from) || wraps) return ConvertThrough<int64_t>(input, begin, end, output);
  if (from == DType::kFloat64) return ConvertThrough<double>(input, begin, end, output);
  ConvertThrough<float>(input, begin, end, output);
}

// The shortest digits that read back as `value`, without an exponent.
template <typename Float>
std::string FloatToText(Float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  // std::to_chars would write the same, but its tables add 100 KB to what a browser downloads.
  if (value == std::trunc(value)) return fmt::format("{:.0f}", value);
  std::string digits = fmt::format("{}", std::abs(value));
  if (const size_t mark = digits.find('e'); mark != std::string::npos) {
    const int zeros = -std::stoi(digits.substr(mark + 1)) - 1;  // Only a small fraction has an exponent.
    digits.resize(mark);
    std::erase(digits, '.');
    digits = "0." + std::string(zeros, '0') + digits;
  }
  return value < 0 ? "-" + digits : digits;
}

std::string ElementToText(const Tensor& tensor, int64_t position) {
  if (tensor.dtype() == DType::kFloat64) return FloatToText(ElementAs<double>(tensor, position));
  if (kRealFloatTypes.Has(tensor.dtype())) return FloatToText(ElementAs<float>(tensor, position));
  if (tensor.dtype() == DType::kUint64) return std::to_string(ElementAs<uint64_t>(tensor, position));
  return std::to_string(ElementAs<int64_t>(tensor, position));
}

// Without the blanks around it and a plus sign, which from_chars does not take.
std::string_view BareNumber(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

// Writes `text` to `position` if all of it is an integer that fits.
template <typename Integer>
bool ParseInteger(std::string_view text, Tensor& output, int64_t position) {
  Integer value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size()) return false;
  Narrow(std::span<const Integer>(&value, 1), output, position);
  return true;
}

// Emscripten lacks std::from_chars for floats, and that gives no value for a number out of range. This gives an
// infinity or a zero.
double ParseReal(std::string_view text) {
  double value = 0;
  const auto [stop, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || stop != text.data() + text.size()) {
    Invalid("the string {} is not a number", Quoted(text));
  }
  return value;
}

double RoundToPowerOfTwo(double value, RoundMode mode) {
  if (value == 0 || !std::isfinite(value)) return value;
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);  // In [0.5, 1).
  const bool up = mode == RoundMode::kUp ? fraction > 0.5 : mode == RoundMode::kNearest && fraction >= 0.75;
  return std::ldexp(up ? 1.0 : 0.5, exponent);
}

// Version 1 names the type as TensorProto does.
DType TargetType(const NodeDef& node) {
  const auto to = std::ranges::find(node.attributes, "to", &Attribute::name);
  if (to == node.attributes.end() || to->kind != Attribute::Kind::kString) return node.GetDType("to");
  return node.GetChoice("to",
                        {"UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING", "BOOL",
                         "FLOAT16", "DOUBLE", "UINT32", "UINT64"},
                        DType::kUndefined);
}

// Cast, and CastLike, whose second input has the target type.
class CastIfNeededOp final : public CompositeOp {
 public:
  explicit CastIfNeededOp(NodeDef& node)
      : saturate_(node.GetBool("saturate", true)),
        round_mode_(node.GetChoice("round_mode", {"up", "down", "nearest"}, RoundMode::kUp)) {
    if (!node.HasInput(1)) to_ = TargetType(node);
  }

  std::optional<DType> to() const { return to_; }

  bool IgnoresElements(int input) const override { return input == 1; }
  bool AllowsWidening() const override { return to_.has_value(); }
  // The target of a CastLike is not known yet.
  bool IsSharp() const override { return !to_ || !kFloatTypes.Has(*to_); }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const DType to = to_ ? *to_ : inputs[1].dtype();
    if (to == inputs[0].dtype()) return {inputs[0]};
    return builder.AddOp(std::make_shared<CastOp>(to, saturate_, round_mode_), {inputs[0]});
  }

 private:
  std::optional<DType> to_;
  bool saturate_;
  RoundMode round_mode_;
};

class BitCastOp final : public TensorOp {
 public:
  explicit BitCastOp(NodeDef& node) : to_(node.GetDType("to")) {}

  bool AllowsWidening() const override { return false; }

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const DType from = inputs[0].dtype();
    if (from == DType::kString || to_ == DType::kString || BitWidth(from) != BitWidth(to_)) {
      Invalid("the bits of {} cannot be read as {}", Name(from), Name(to_));
    }
    return {{to_, inputs[0].shape()}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& input = inputs[0];
    if (to_ == DType::kBool) {
      // Every other kernel relies on a bool being 0 or 1.
      return ConvertNumbers(Tensor::Borrow(DType::kUint8, input.shape(), input.data()), 0, input.size(), outputs[0]);
    }
    std::memcpy(outputs[0].data(), input.data(), input.byte_size());
  }

 private:
  DType to_;
};

}  // namespace

std::vector<TensorType> CastOp::Infer(const Inputs& inputs) const {
  const DType from = inputs[0].dtype();
  if (!kCastTypes.Has(from) || !kCastTypes.Has(to_)) Invalid("cannot cast {} to {}", Name(from), Name(to_));
  return {{to_, inputs[0].shape()}};
}

void CastOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const Tensor& input = inputs[0];
  // Parsing may throw, and should name the first bad string.
  if (input.dtype() == DType::kString) return Convert(input, 0, input.size(), outputs[0]);
  context.threads().ParallelFor(CeilDiv(input.size(), kChunk), kChunk, [&](int64_t begin, int64_t end, int /*worker*/) {
    Convert(input, begin * kChunk, std::min(end * kChunk, input.size()), outputs[0]);
  });
}

void CastOp::Convert(const Tensor& input, int64_t begin, int64_t end, Tensor& output) const {
  if (input.dtype() == to_) return CopyElements(input, begin, output, begin, end - begin);
  if (to_ == DType::kString) {
    const std::span<std::string> texts = output.values<std::string>();
    for (int64_t position = begin; position < end; ++position) texts[position] = ElementToText(input, position);
  } else if (kTinyFloatTypes.Has(to_) && BitWidth(to_) == 8) {
    ConvertToTinyFloats(input, begin, end, output);
  } else if (input.dtype() == DType::kString) {
    ConvertFromText(input, begin, end, output);
  } else {
    ConvertNumbers(input, begin, end, output);
  }
}

void CastOp::ConvertToTinyFloats(const Tensor& input, int64_t begin, int64_t end, Tensor& output) const {
  const bool from_text = input.dtype() == DType::kString;
  for (int64_t position = begin; position < end; ++position) {
    double value =
        from_text ? ParseReal(BareNumber(input.values<std::string>()[position])) : ElementAs<double>(input, position);
    if (to_ == DType::kFloat8E8M0) value = RoundToPowerOfTwo(value, round_mode_);
    static_cast<uint8_t*>(output.data())[position] = EncodeTinyFloat(to_, value, saturate_);
  }
}

void CastOp::ConvertFromText(const Tensor& input, int64_t begin, int64_t end, Tensor& output) const {
  const bool to_integers = !kRealFloatTypes.Has(to_);
  for (int64_t position = begin; position < end; ++position) {
    const std::string_view text = BareNumber(input.values<std::string>()[position]);
    // Integers do not pass through double, which would lose their low bits.
    if (to_integers &&
        (ParseInteger<int64_t>(text, output, position) || ParseInteger<uint64_t>(text, output, position))) {
      continue;
    }
    const double value = ParseReal(text);
    Narrow(std::span(&value, 1), output, position);
  }
}

Tensor CastTensor(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  CastOp(dtype).Convert(tensor, 0, tensor.size(), result);
  return result;
}

std::optional<DType> CastTarget(const Op& op) {
  const auto* cast = As<CastIfNeededOp>(op);
  return cast != nullptr ? cast->to() : std::nullopt;
}

void RegisterCast(Registry& registry) {
  registry.Add({"Cast", 1, {}, {}, kCastTypes, Parse<CastIfNeededOp>});
  registry.Add({"CastLike", 15, {2, 2}, {}, kCastTypes, Parse<CastIfNeededOp>});
  registry.Add({"BitCast", 26, {}, {}, kAllTypes, Parse<BitCastOp>});
}

}  // namespace ortlite
