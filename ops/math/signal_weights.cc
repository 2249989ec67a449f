// Window functions and the mel filter bank.
#include <array>
#include <cmath>
#include <memory>
#include <numbers>

#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

DType OutputType(const NodeDef& node) {
  const DType dtype = node.GetDType("output_datatype", DType::kFloat32);
  if (!kNumericTypes.Has(dtype)) Invalid("output_datatype is {}, not one of {}", Name(dtype), ToString(kNumericTypes));
  return dtype;
}

int64_t AtLeast(const Inputs& inputs, int index, std::string_view what, int64_t least) {
  const int64_t value = inputs.Int(index, what);
  if (value < least) Invalid("{} must be at least {}, but is {}", what, least, value);
  return value;
}

// w[n] = the sum over k of coefficients[k] * cos(2 pi k n / period).
class CosineWindowOp final : public TensorOp {
 public:
  CosineWindowOp(const NodeDef& node, const std::array<double, 3>& coefficients)
      : coefficients_(coefficients), dtype_(OutputType(node)), periodic_(node.GetBool("periodic", true)) {}

  bool ReadsValue(int /*input*/) const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{dtype_, {AtLeast(inputs, 0, "the size", 0)}}};
  }

  void Compute(const Inputs& /*inputs*/, Outputs outputs, OpContext& /*context*/) const override {
    const int64_t period = outputs[0].size() - (periodic_ ? 0 : 1);
    std::vector<double> window =
        ScratchVector<double>(outputs[0].size(), 1);  // A symmetric window of one element is its own peak.
    for (int64_t n = 0; period > 0 && n < outputs[0].size(); ++n) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(period);
      // In this order the peak rounds to exactly 1.
      window[n] = coefficients_[0] + coefficients_[2] * std::cos(2 * angle) + coefficients_[1] * std::cos(angle);
    }
    Narrow(window, outputs[0]);
  }

 private:
  std::array<double, 3> coefficients_;
  DType dtype_;
  bool periodic_;
};

OpPointer MakeWindow(const NodeDef& node, const std::array<double, 3>& coefficients) {
  return std::make_shared<CosineWindowOp>(node, coefficients);
}

OpPointer ParseHammingWindow(NodeDef& node) {
  if (node.opset < 29) return MakeWindow(node, {25.0 / 46, -21.0 / 46, 0});
  return MakeWindow(node, {node.GetFloat("alpha", 0.54F), -node.GetFloat("beta", 0.46F), 0});
}

// Inputs: the number of bands, the length of the transform, the sample rate, and the two edges in hertz.
class MelWeightMatrixOp final : public TensorOp {
 public:
  explicit MelWeightMatrixOp(NodeDef& node) : dtype_(OutputType(node)) {}

  bool ReadsValue(int /*input*/) const override { return true; }
  bool AllowsWidening() const override { return false; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t bands = AtLeast(inputs, 0, "num_mel_bins", 0);
    const int64_t bins = AtLeast(inputs, 1, "dft_length", 1) / 2 + 1;
    const int64_t rate = AtLeast(inputs, 2, "sample_rate", 1);
    const double lower = inputs.Real(3, "lower_edge_hertz");
    const double upper = inputs.Real(4, "upper_edge_hertz");
    if (!(lower >= 0 && lower <= upper && upper <= static_cast<double>(rate) / 2)) {
      Invalid("the edges of {} and {} Hz must ascend from 0 to at most half the sample rate of {}", lower, upper, rate);
    }
    return {{dtype_, {bins, bands}}};
  }

  // Each band is a triangle over three consecutive corners. The official test data fixes what the specification leaves
  // open: corners are whole bins, and the last one stays a step short of the upper edge.
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const int64_t bins = outputs[0].shape()[0];
    const int64_t bands = outputs[0].shape()[1];
    const double bins_per_hertz = (inputs.Real(1, "dft_length") + 1) / inputs.Real(2, "sample_rate");
    // The mel scale is proportional to log(1 + hertz / 700).
    const double lowest = std::log1p(inputs.Real(3, "lower_edge_hertz") / 700);
    const double step =
        (std::log1p(inputs.Real(4, "upper_edge_hertz") / 700) - lowest) / static_cast<double>(bands + 2);
    const auto corner = [&](int64_t index) {
      return static_cast<int64_t>(700 * std::expm1(lowest + step * static_cast<double>(index)) * bins_per_hertz);
    };

    FillZero(outputs[0]);
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = corner(band);
      const int64_t peak = corner(band + 1);
      const int64_t right = corner(band + 2);
      for (int64_t bin = left; bin <= right && bin < bins; ++bin) {
        const int64_t foot = bin < peak ? left : right;
        const double weight =
            bin == peak ? 1 : std::abs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
        Narrow(std::span<const double>(&weight, 1), outputs[0], bin * bands + band);
      }
    }
  }

 private:
  DType dtype_;
};

}  // namespace

void RegisterSignalWeights(Registry& registry) {
  const auto hann = [](NodeDef& node) { return MakeWindow(node, {0.5, -0.5, 0}); };
  const auto blackman = [](NodeDef& node) { return MakeWindow(node, {0.42, -0.5, 0.08}); };
  registry.Add({"HannWindow", 17, {}, {}, kIndexTypes, hann});
  registry.Add({"HammingWindow", 17, {}, {}, kIndexTypes, ParseHammingWindow});
  registry.Add({"BlackmanWindow", 17, {}, {}, kIndexTypes, blackman});
  registry.Add({"MelWeightMatrix", 17, {5, 5}, {}, kIndexTypes, Parse<MelWeightMatrixOp>});
}

}  // namespace ortlite
