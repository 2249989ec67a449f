// GatherBlockQuantized from a table that is tied to a product, and so lies in that product's panels.
#include <algorithm>
#include <utility>

#include "backends/cpu/cpu.h"
#include "backends/cpu/nbits/panels.h"
#include "core/tensor/convert.h"
#include "ops/quantization/block_gather.h"

namespace ortlite::cpu {
namespace {

class NBitsGatherKernel final : public Kernel {
 public:
  NBitsGatherKernel(std::shared_ptr<const NBitsPanels> panels, const Operands& operands)
      : panels_(std::move(panels)),
        indices_(operands.inputs[BlockGatherOp::kIndices].tensor.size()),
        long_indices_(operands.inputs[BlockGatherOp::kIndices].dtype() == DType::kInt64),
        width_(operands.outputs[0].shape().back()),
        dtype_(operands.outputs[0].dtype()) {
    const NBitsFormat& format = panels_->format();
    ScratchLayout worker;
    codes_ = worker.Add<uint8_t>(format.row_bytes());
    held_scales_ = worker.Add<std::byte>(ByteCount(panels_->layout().scale_type, format.blocks()));
    scales_ = worker.Add<float>(format.blocks());
    weights_ = worker.Add<float>(width_);
    info_ = {fmt::format("gather uint{} nbits", format.bits), 0, worker.bytes()};
  }

  void Run(const KernelContext& context) const override {
    const int64_t rows = panels_->format().columns;
    context.threads().ParallelFor(indices_, 4 * width_, [&](int64_t begin, int64_t end, int worker) {
      std::byte* scratch = context.scratch_of(worker);
      Tensor output = Tensor::Borrow(dtype_, {indices_ * width_}, context.outputs[0]);
      const Tensor scales =
          Tensor::Borrow(panels_->layout().scale_type, {panels_->format().blocks()}, held_scales_.In(scratch));
      const std::span<float> weights(weights_.In(scratch), width_);
      for (int64_t place = begin; place < end; ++place) {
        const int64_t index = long_indices_ ? context.input<int64_t>(BlockGatherOp::kIndices)[place]
                                            : context.input<int32_t>(BlockGatherOp::kIndices)[place];
        if (index < -rows || index >= rows) {
          std::ranges::fill(weights, 0.0F);
        } else {
          Dequantize(index < 0 ? index + rows : index, scales, scratch);
        }
        Narrow<float>(weights, output, place * width_);
      }
    });
  }

 private:
  // `held_scales` refers to that part of the scratch memory.
  void Dequantize(int64_t row, const Tensor& held_scales, std::byte* scratch) const {
    const NBitsFormat format = panels_->format();
    const uint8_t* codes = codes_.In(scratch);
    const std::span<float> scales(scales_.In(scratch), format.blocks());
    panels_->ReadCodes(row, codes_.In(scratch));
    panels_->ReadScales(row, held_scales_.In(scratch));
    Widen<float>(held_scales, 0, scales);
    const auto* zero_points = static_cast<const uint8_t*>(panels_->zero_points().data());
    float* weights = weights_.In(scratch);
    for (int64_t block = 0, k = 0; k < width_; ++block) {
      const int zero = zero_points == nullptr
                           ? format.middle()
                           : CodeAt(zero_points + row * format.zero_point_bytes(), block, format.bits);
      const float scale = scales[block];
      for (const int64_t end = k + format.block_size; k < end; ++k)
        weights[k] = static_cast<float>(CodeAt(codes, k, format.bits) - zero) * scale;
    }
  }

  std::shared_ptr<const NBitsPanels> panels_;
  int64_t indices_;
  bool long_indices_;
  int64_t width_;
  DType dtype_;
  ScratchLayout::Part<uint8_t> codes_;
  ScratchLayout::Part<std::byte> held_scales_;
  ScratchLayout::Part<float> scales_;
  ScratchLayout::Part<float> weights_;
};

std::shared_ptr<const NBitsPanels> PanelsOf(const BlockGatherOp& gather, const Operands& operands) {
  const std::optional<NBitsFormat> format = gather.AsNBits(operands.Tensors());
  if (!format) return nullptr;
  const std::vector<Operand>& inputs = operands.inputs;
  const Operand absent;
  const Operand& zero_points = inputs.size() > BlockGatherOp::kZeroPoints ? inputs[BlockGatherOp::kZeroPoints] : absent;
  return NBitsOperands{inputs[BlockGatherOp::kCodes], inputs[BlockGatherOp::kScales], zero_points}.Loaded(*format);
}

}  // namespace

std::optional<Offer> ConsiderNBitsGather(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const auto* gather = As<BlockGatherOp>(op);
  if (gather == nullptr || PanelsOf(*gather, operands) == nullptr) return std::nullopt;
  const auto row_major = [](const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); };
  return Offer{{{}, row_major(operands.inputs[BlockGatherOp::kIndices])},
               {row_major(operands.outputs[0])},
               {},
               [gather](const Operands& placed, WeightCache& /*cache*/) {
                 return std::make_unique<NBitsGatherKernel>(PanelsOf(*gather, placed), placed);
               }};
}

}  // namespace ortlite::cpu
