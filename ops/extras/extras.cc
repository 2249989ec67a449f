// ImageDecoder and RegexFullMatch.
#include "ops/extras/extras.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "core/allocator.h"
#include "core/elements.h"
#include "core/platform.h"
#include "ops/extras/codecs/codecs.h"
#include "ops/registry.h"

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
    const auto allocate = [&](int64_t height, int64_t width) {
      if (height <= 0 || width <= 0) Invalid("the image is {} by {} pixels", width, height);
      if (height > kMostPixels / width)
        Unsupported("the image is {} by {} pixels; the limit is {} in all", width, height, kMostPixels);
      RequireRoom(height * width, kMostBytesPerPixel);
      pixels = UninitializedTensor(DType::kUint8, {height, width, kPixelBytes});
      return pixels.values<uint8_t>().data();
    };
    CallCodecs([&] { codecs_.decode_image(file.values<uint8_t>(), allocate); });
    return {Convert(pixels)};
  }

 private:
  enum class Format : uint8_t { kRgb, kBgr, kGrayscale };

  // The libraries' own buffers grow with the image, and our allocator does not see them.
  static constexpr int64_t kMostPixels = int64_t{1} << 28;
  static constexpr int64_t kMostBytesPerPixel = kPixelBytes + 4 * sizeof(int32_t);

  Tensor Convert(const Tensor& pixels) const {
    Tensor image = UninitializedTensor(DType::kUint8,
                                       {pixels.shape()[0], pixels.shape()[1], format_ == Format::kGrayscale ? 1 : 3});
    uint8_t* to = image.values<uint8_t>().data();
    const Bytes from = pixels.values<uint8_t>();
    for (auto pixel = from.begin(); pixel != from.end(); pixel += kPixelBytes) {
      if (format_ == Format::kGrayscale) {
        // ITU-R BT.601 luma in 16-bit fixed point.
        *to++ = static_cast<uint8_t>((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16);
      } else {
        to = format_ == Format::kRgb ? std::copy_n(pixel, 3, to) : std::reverse_copy(pixel, pixel + 3, to);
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

}  // namespace

void RegisterExtras() {
  [[maybe_unused]] static const bool registered = [] {
    Registry::Global().Add({"ImageDecoder", 20, {1, 1}, {1, 1}, {DType::kUint8}, Parse<ImageDecoderOp>});
    Registry::Global().Add({"RegexFullMatch", 20, {1, 1}, {1, 1}, kStringType, Parse<RegexFullMatchOp>});
    return true;
  }();
}

}  // namespace ortlite
