// ImageDecoder, RegexFullMatch, and Tokenizer's regular expressions.
#include "ops/extras/extras.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

#include "core/system/allocator.h"
#include "core/system/platform.h"
#include "core/tensor/elements.h"
#include "ops/extras/codecs/codecs.h"
#include "ops/registry.h"
#include "ops/text/tokenizer.h"

namespace ortlite {
namespace {

const Codecs& LoadCodecs() {
  try {
    return *reinterpret_cast<decltype(&OrtliteCodecs)>(LoadFunction("ortlite_codecs.so", "OrtliteCodecs"))();
  } catch (const Error& error) {
    Unsupported("the operator needs ortlite_codecs.so beside the program: {}", error.what());
  }
}

const Codecs& TheCodecs() {
  static const Codecs& codecs = LoadCodecs();
  return codecs;
}

// Turns the module's failures into errors of ours.
void CallCodecs(FunctionRef<void()> call) {
  try {
    call();
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {
    Invalid("{}", Printable(error.what()));
  }
}

// The specification gives an empty result for damaged data. Here that is an error, which can name the cause.
class ImageDecoderOp final : public DynamicOp {
 public:
  explicit ImageDecoderOp(NodeDef& node)
      : codecs_(TheCodecs()), format_(node.GetChoice("pixel_format", {"RGB", "BGR", "Grayscale"}, Format::kRgb)) {}

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& file = TensorInputs(inputs).Typed(0, "encoded_stream", {DType::kUint8});
    Tensor pixels;
    const auto allocate = [&](const PictureShape& shape) {
      const int64_t height = shape.height;
      const int64_t width = shape.width;
      if (height <= 0 || width <= 0) Invalid("the image is {} by {} pixels", width, height);
      if (height > kMostPixels / width)
        Unsupported("the image is {} by {} pixels; the limit is {} in all", width, height, kMostPixels);
      RequireRoom(height * width, kMostBytesPerPixel);
      pixels = UninitializedTensor(shape.bits == 16 ? DType::kUint16 : DType::kUint8, {height, width, shape.channels});
      return pixels.data();
    };
    CallCodecs([&] { codecs_.decode_image(file.values<uint8_t>(), allocate); });
    return {pixels.dtype() == DType::kUint16 ? Convert<uint16_t>(pixels) : Convert<uint8_t>(pixels)};
  }

 private:
  enum class Format : uint8_t { kRgb, kBgr, kGrayscale };

  // The libraries' own buffers grow with the image, and our allocator does not see them.
  static constexpr int64_t kMostPixels = int64_t{1} << 28;
  static constexpr int64_t kMostBytesPerPixel = 4 * (sizeof(uint8_t) + sizeof(int32_t));  // Most are OpenJPEG's.

  // From grey or colour, with or without alpha, which is dropped.
  template <typename Sample>
  Tensor Convert(const Tensor& pixels) const {
    constexpr Sample kMost = std::numeric_limits<Sample>::max();
    const int64_t channels = pixels.shape()[2];
    if (kMost == 255 && channels == (format_ == Format::kGrayscale ? 1 : 3) && format_ != Format::kBgr) return pixels;
    Tensor image = UninitializedTensor(DType::kUint8,
                                       {pixels.shape()[0], pixels.shape()[1], format_ == Format::kGrayscale ? 1 : 3});
    uint8_t* to = image.values<uint8_t>().data();
    const auto from = pixels.values<Sample>();
    const int64_t step = channels < 3 ? 0 : 1;
    const Format format = format_;
    for (auto pixel = from.begin(); pixel != from.end(); pixel += channels) {
      const uint8_t red = ScaleToByte(pixel[0], kMost);
      const uint8_t green = ScaleToByte(pixel[step], kMost);
      const uint8_t blue = ScaleToByte(pixel[2 * step], kMost);
      if (format == Format::kGrayscale) {
        // ITU-R BT.601 luma in 16-bit fixed point.
        *to++ = static_cast<uint8_t>((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
      } else {
        *to++ = format == Format::kRgb ? red : blue;
        *to++ = green;
        *to++ = format == Format::kRgb ? blue : red;
      }
    }
    return image;
  }

  const Codecs& codecs_;
  Format format_;
};

class RegexFullMatchOp final : public TensorOp {
 public:
  explicit RegexFullMatchOp(NodeDef& node) {
    CallCodecs([&] { matches_ = TheCodecs().compile_full_match(node.GetString("pattern")); });
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override { return {{DType::kBool, inputs[0].shape()}}; }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const auto texts = inputs[0].values<std::string>();
    std::transform(texts.begin(), texts.end(), outputs[0].values<bool>().begin(), matches_);
  }

 private:
  Matcher matches_;
};

Searcher CompileSearch(const std::string& pattern) {
  Searcher searcher;
  CallCodecs([&] { searcher = TheCodecs().compile_search(pattern); });
  return searcher;
}

}  // namespace

void RegisterExtras() {
  [[maybe_unused]] static const bool registered = [] {
    Registry::Global().Add({"ImageDecoder", 20, {1, 1}, {1, 1}, {DType::kUint8}, Parse<ImageDecoderOp>});
    Registry::Global().Add({"RegexFullMatch", 20, {1, 1}, {1, 1}, kStringType, Parse<RegexFullMatchOp>});
    SetSearchCompiler(CompileSearch);
    return true;
  }();
}

}  // namespace ortlite
