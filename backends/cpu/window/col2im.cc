// Col2Im of float32 with up to three axes. Each tap adds its row of the columns to the plane, as one block.
#include "backends/cpu/window/col2im.h"

#include <cstring>

#include "backends/cpu/simd/window_lines.h"
#include "backends/cpu/window/volume.h"
#include "backends/cpu/window/window_table.h"
#include "ops/nn/fold.h"

namespace ortlite::cpu {
namespace {

class Col2ImKernel final : public Kernel {
 public:
  Col2ImKernel(const Cpu& cpu, const Window& window, const Operands& operands)
      : simd_(WindowRoutinesFor(cpu.isa)),
        axes_(VolumeOf(window)),
        planes_(ElementCount(operands.outputs[0].shape(), 0, 2)),
        plane_size_(operands.outputs[0].tensor.size() / planes_),
        taps_(ElementCount(Sizes(window, &WindowAxis::kernel))),
        blocks_(operands.inputs[0].shape()[2]) {
    info_.name = "col2im float32";
  }

  void Run(const KernelContext& context) const override {
    context.threads().ParallelFor(planes_, taps_ * (blocks_ / 2 + 50), [&](int64_t begin, int64_t end, int) {
      for (int64_t plane = begin; plane < end; ++plane) {
        float* sums = context.output<float>() + plane * plane_size_;
        std::memset(sums, 0, plane_size_ * sizeof(float));
        for (int64_t tap = 0; tap < taps_; ++tap)
          AddTap(context.input<float>(0) + (plane * taps_ + tap) * blocks_, tap, sums);
      }
    });
  }

 private:
  void AddTap(const float* terms, int64_t tap, float* sums) const {
    const auto& [depth, height, width] = axes_;
    const std::array taps = {tap / width.kernel / height.kernel, tap / width.kernel % height.kernel,
                             tap % width.kernel};
    const Range slices = OutputsInside(depth, taps[0]);
    const Range rows = OutputsInside(height, taps[1]);
    const Range columns = OutputsInside(width, taps[2]);
    if (rows.size() == 0 || columns.size() == 0) return;
    for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
      const int64_t line = InputOf(depth, slice, taps[0]) * height.input + InputOf(height, rows.begin, taps[1]);
      simd_.add_rows({terms + (slice * height.output + rows.begin) * width.output + columns.begin, width.output},
                     {sums + line * width.input + InputOf(width, columns.begin, taps[2]), height.stride * width.input},
                     width.stride, rows.size(), columns.size());
    }
  }

  const WindowRoutines& simd_;
  Volume axes_;
  int64_t planes_;
  int64_t plane_size_;
  int64_t taps_;
  int64_t blocks_;
};

}  // namespace

std::optional<Offer> ConsiderCol2Im(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* fold = As<FoldingOp>(op);
  if (fold == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  Window window = fold->Geometry(operands.Tensors());
  constexpr int64_t kMostTerms = 4096;  // Of a float32 sum.
  if (window.size() > kVolumeAxes || !TablesFit(window) ||
      ElementCount(Sizes(window, &WindowAxis::kernel)) > kMostTerms)
    return std::nullopt;
  return Offer{{LayoutNeed::Dense(RowMajorOrder(3))},
               {LayoutNeed::Dense(RowMajorOrder(operands.outputs[0].rank()))},
               {},
               [&cpu, window = std::move(window)](const Operands& placed, WeightCache&) {
                 return std::make_unique<Col2ImKernel>(cpu, window, placed);
               }};
}

}  // namespace ortlite::cpu
