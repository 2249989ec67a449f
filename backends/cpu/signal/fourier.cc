// DFT and STFT of float32, computed in double, with a transform in each lane.
#include "ops/math/fourier.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "backends/cpu/signal/signal.h"
#include "backends/cpu/simd/signal_f64.h"
#include "core/backend/kept_tables.h"

namespace ortlite::cpu {
namespace {

// Nothing if a prime factor is too large for a pass.
std::optional<std::vector<int64_t>> RadicesOf(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t factor = 2; factor <= FourierPass::kLargestRadix; ++factor) {
    for (; length % factor == 0; length /= factor) radices.push_back(factor);
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

class FourierKernel final : public Kernel {
 public:
  FourierKernel(const SignalRoutines& simd, FourierLines plan, std::vector<int64_t> radices)
      : simd_(simd), plan_(std::move(plan)), radices_(std::move(radices)), roots_(plan_.length) {
    for (int64_t n = 0; 2 * n <= plan_.length; ++n) {
      roots_[n] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(plan_.length));
      if (n > 0) roots_[plan_.length - n] = std::conj(roots_[n]);
    }
    ScratchLayout worker;
    for (auto& buffer : buffers_) buffer = worker.Add<double>(2 * simd.lanes * plan_.length);
    info_ = {"fourier float32", 0, worker.bytes()};
  }

  void Run(const KernelContext& context) const override {
    const int64_t count = ElementCount(plan_.lines);
    context.threads().ParallelFor(
        CeilDiv(count, simd_.lanes), 60 * plan_.length, [&](int64_t begin, int64_t end, int worker) {
          for (int64_t batch = begin; batch < end; ++batch) {
            const Range lines{batch * simd_.lanes, std::min((batch + 1) * simd_.lanes, count)};
            double* samples = buffers_[0].In(context.scratch_of(worker));
            double* spare = buffers_[1].In(context.scratch_of(worker));
            Read(context, lines, samples);
            int64_t stride = 1;
            for (const int64_t radix : radices_) {
              simd_.fourier_pass({roots_.data(), plan_.length, radix, stride}, samples, spare);
              std::swap(samples, spare);
              stride *= radix;
            }
            Write(samples, lines, context.output<float>());
          }
        });
  }

 private:
  using Starts = std::array<int64_t, kMostLanes>;

  Starts StartsOf(Range lines, const Strides& strides) const {
    Starts starts = {};
    for (int64_t lane = 0; lane < lines.size(); ++lane)
      starts[lane] = OffsetAt(lines.begin + lane, plan_.lines, strides);
    return starts;
  }

  // The inverse is the conjugate of the forward transform of the conjugate.
  void Read(const KernelContext& context, Range lines, double* samples) const {
    const int64_t lanes = simd_.lanes;
    const int64_t used = lines.size();
    const Starts starts = StartsOf(lines, plan_.input_lines);
    std::fill_n(samples, 2 * lanes * plan_.length, 0);
    for (int64_t n = 0; n < plan_.read; ++n) {
      const float* from = context.input<float>(0) + n * plan_.input_stride;
      const double weight = plan_.window < 0 ? 1 : context.input<float>(plan_.window)[n];
      double* real = samples + 2 * lanes * n;
      for (int64_t lane = 0; lane < used; ++lane) real[lane] = from[starts[lane]] * weight;
      if (!plan_.complex_input) continue;
      double* imaginary = real + lanes;
      for (int64_t lane = 0; lane < used; ++lane)
        imaginary[lane] = from[starts[lane] + 1] * (plan_.inverse ? -weight : weight);
      if (!plan_.mirrored || n == 0 || 2 * n == plan_.length) continue;
      double* mirror = samples + 2 * lanes * (plan_.length - n);
      std::copy_n(real, used, mirror);
      std::transform(imaginary, imaginary + used, mirror + lanes, std::negate());
    }
  }

  void Write(const double* spectra, Range lines, float* output) const {
    const int64_t lanes = simd_.lanes;
    const int64_t used = lines.size();
    const Starts starts = StartsOf(lines, plan_.output_lines);
    const double scale = plan_.inverse ? 1 / static_cast<double>(plan_.length) : 1;
    for (int64_t k = 0; k < plan_.written; ++k, spectra += 2 * lanes) {
      float* to = output + k * plan_.output_stride;
      for (int64_t lane = 0; lane < used; ++lane) to[starts[lane]] = static_cast<float>(spectra[lane] * scale);
      if (!plan_.complex_output) continue;
      // A real signal's highest frequency is real. Noise there would turn its phase from pi to -pi at random.
      const bool is_real = !plan_.complex_input && 2 * k == plan_.length;
      for (int64_t lane = 0; lane < used; ++lane) {
        const double part = spectra[lanes + lane];
        to[starts[lane] + 1] =
            static_cast<float>(is_real && std::isfinite(part) ? 0 : part * (plan_.inverse ? -scale : scale));
      }
    }
  }

  const SignalRoutines& simd_;
  FourierLines plan_;
  std::vector<int64_t> radices_;
  std::vector<std::complex<double>> roots_;
  std::array<ScratchLayout::Part<double>, 2> buffers_;
};

}  // namespace

std::optional<Offer> ConsiderFourier(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* fourier = As<FourierOp>(op);
  const SignalRoutines& simd = SignalRoutinesFor(cpu.isa);
  if (fourier == nullptr || simd.lanes == 0 || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  const FourierLines plan = fourier->Lines(operands.Tensors());
  const std::optional<std::vector<int64_t>> radices = RadicesOf(plan.length);
  if (plan.length > kMostKeptEntries || !radices) return std::nullopt;
  const auto dense = [](const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); };
  std::vector<LayoutNeed> inputs(operands.inputs.size());
  inputs[0] = dense(operands.inputs[0]);
  if (plan.window >= 0) inputs[plan.window] = dense(operands.inputs[plan.window]);
  return Offer{
      inputs, {dense(operands.outputs[0])}, {}, [&simd, plan, radices = *radices](const Operands&, WeightCache&) {
        return std::make_unique<FourierKernel>(simd, plan, radices);
      }};
}

}  // namespace ortlite::cpu
