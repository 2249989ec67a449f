// MatMul with an epilogue. A constant right operand is packed once, unless it is quantized; any other in each run.
#include "backends/cpu/bfloat16/product.h"
#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/integer/weight_tiles.h"
#include "backends/cpu/simd/gemm_streamed.h"
#include "core/backend/layer_kernel.h"

namespace ortlite::cpu {
namespace {

struct PackedMatricesKey {
  Shape shape;
  Strides strides;

  bool operator==(const PackedMatricesKey&) const = default;
};

// A smaller matrix is over before prefetching could pay.
constexpr int64_t kLeastStreamedFloats = 16 << 10;
// More tiles of rows than this take long enough to prefetch the whole next panel meanwhile.
constexpr int64_t kMostStreamedTiles = 5;

class MatMulKernel final : public LayerKernel {
 public:
  MatMulKernel(const Cpu& cpu, const FusedMatMulOp& op, const Operands& operands, WeightCache& cache)
      : cpu_(cpu),
        depth_(operands.inputs[0].shape().back()),
        columns_(operands.outputs[0].shape().back()),
        packed_floats_(PackedFloats(cpu.simd, depth_, columns_)),
        epilogue_(std::make_shared<PreparedEpilogue>(cpu.simd, op.epilogue, columns_)) {
    const Operand& a = operands.inputs[0];
    const Operand& b = operands.inputs[1];
    const Operand& output = operands.outputs[0];
    b_batch_.assign(b.shape().begin(), b.shape().end() - 2);
    b_strides_ = b.strides;

    // The rows of all products, as far as they lie evenly, make one taller product.
    const Shape rows(output.shape().begin(), output.shape().end() - 1);
    Shape b_rows = b_batch_;
    b_rows.push_back(1);
    LoopNest nest = Coalesce(
        rows, RowMajorOrder(output.rank() - 1),
        {BroadcastStrides({a.shape().begin(), a.shape().end() - 1}, a.strides, rows), BroadcastStrides(b_rows, rows),
         output.strides, StridesOr(operands.inputs[EpilogueOp::kResidual], output.rank())});
    if (nest.strides[kPacked].back() != 0) {
      nest.sizes.push_back(1);
      for (Strides& strides : nest.strides) strides.push_back(0);
    }
    nest_ = std::make_shared<LoopNest>(std::move(nest));

    const int64_t floats = CheckedMultiply(ElementCount(b_batch_), packed_floats_);
    const PanelFormat format{b.rank() - 1, RowMajorOrder(b.rank() - 1), cpu.simd.panel_columns, cpu.simd.lanes};
    most_rows_ = ProductTasks::MostRows(cpu, depth_, columns_);
    info_.name = "matmul float32";
    info_.flops = 2 * output.tensor.size() * depth_;
    quantized_ = QuantizedFactor::Of(cpu, b, nest_->sizes.back(), cache);
    if (quantized_ != nullptr) {
      most_rows_ = quantized_->most_rows();
      info_.name = fmt::format("matmul {} weights_only", Name(AsQuantized(b.weight)->codes().dtype()));
      info_.worker_scratch_bytes = ByteCount(DType::kFloat32, quantized_->scratch_floats());
      return;
    }
    bfloat16_ = Bfloat16Product::For(cpu, op, depth_, columns_);
    if (bfloat16_ != nullptr) {
      packed_ = bfloat16_->MatricesOf(b, cache);
      packed_floats_ = bfloat16_->packed_pairs();
      most_rows_ = bfloat16_->most_rows();
      info_.name = "matmul bfloat16";
      info_.worker_scratch_bytes =
          ByteCount(DType::kFloat32, bfloat16_->ScratchFloats(std::min(most_rows_, nest_->sizes.back())));
      return;
    }
    DType storage = DType::kFloat32;
    if (!b.is_constant()) {
      info_.scratch_bytes = ByteCount(DType::kFloat32, floats);
    } else if (const Panels* panels = PanelsOf(b, format); panels != nullptr && floats == packed_floats_) {
      packed_ = panels->memory();
      storage = panels->storage();
    } else {
      packed_ = PackedOnce(cache, b, FormKey(PackedMatricesKey{b.shape(), b.strides}), floats,
                           [&](const float* first, float* packed) {
                             Pack(first, {0, PanelCount()}, packed);
                           });
    }
    const int64_t task_rows = std::min(most_rows_, nest_->sizes.back());
    const bool halves = storage != DType::kFloat32;
    if (halves || (b.is_constant() && packed_floats_ >= kLeastStreamedFloats &&
                   task_rows <= kMostStreamedTiles * cpu.simd.tile_rows)) {
      streamed_ = &StreamedRoutinesFor(cpu.isa, storage);
    }
    if (halves) info_.name = fmt::format("matmul {} weights_only", Name(storage));
    staging_floats_ = StagingFloats(cpu, task_rows, nest_->strides[kLeft].back(), columns_);
    info_.worker_scratch_bytes =
        ByteCount(DType::kFloat32, staging_floats_ + (halves ? WidenedFloats(cpu, depth_) : 0));
  }

  void Run(const KernelContext& context) const override {
    auto* packed = packed_ != nullptr ? static_cast<float*>(packed_.get()) : reinterpret_cast<float*>(context.scratch);
    if (info_.scratch_bytes > 0) {
      context.threads().ParallelFor(PanelCount(), depth_ * cpu_.simd.panel_columns / 2,
                                    [&](int64_t begin, int64_t end, int) {
                                      Pack(context.input<float>(1), {begin, end}, packed);
                                    });
    }
    const int64_t rows = nest_->sizes.back();
    const auto* residual = context.input<float>(EpilogueOp::kResidual);
    const ProductTasks tasks(cpu_, ElementCount(nest_->sizes) / rows, rows, depth_, columns_, most_rows_);
    tasks.Run(context.threads(), [&](const ProductTasks::Task& task, int worker) {
      const auto offset = [&](int array) { return OffsetIn(*nest_, array, task.product * rows + task.rows.begin); };
      const auto pitch = [&](int array) { return nest_->strides[array].back(); };
      const Product product{
          .rows = task.rows.size(),
          .columns = columns_,
          .a = {.data = context.input<float>(0) + offset(kLeft), .pitch = pitch(kLeft), .depth = depth_},
          .b = packed + offset(kPacked) * packed_floats_,
          .output = {context.output<float>() + offset(kOutput), pitch(kOutput)},
          .addend = {residual == nullptr ? nullptr : residual + offset(kResidual), pitch(kResidual)},
          .epilogue = epilogue_->ScaledInRegisters(),
          .ahead = NextRows(task.rows.size(), pitch(kLeft), depth_),
          .fetch_output = true};
      auto* scratch = reinterpret_cast<float*>(context.scratch_of(worker));
      float* staging = staging_floats_ > 0 ? scratch : nullptr;
      if (quantized_ != nullptr) {
        quantized_->Multiply(product, task.columns, scratch);
      } else if (bfloat16_ != nullptr) {
        bfloat16_->Multiply(product, task.columns, scratch);
      } else if (streamed_ != nullptr) {
        MultiplyStreamed(cpu_, *streamed_, product, task.columns, scratch + staging_floats_, staging);
      } else {
        Multiply(cpu_, product, task.columns, staging);
      }
      epilogue_->SecondPass(product.output.From(task.columns.begin), product.rows, task.columns.size());
    });
  }

  bool IsLike(const Kernel& other) const override {
    const auto* like = dynamic_cast<const MatMulKernel*>(&other);
    return like != nullptr && packed_ != nullptr && like->packed_ != nullptr && like->b_batch_ == b_batch_ &&
           like->depth_ == depth_ && like->columns_ == columns_ && like->info_.name == info_.name;
  }

  std::unique_ptr<Kernel> WithScheduleOf(const Kernel& like) const override {
    if (!IsLike(like)) return nullptr;
    auto kernel = std::make_unique<MatMulKernel>(static_cast<const MatMulKernel&>(like));
    kernel->epilogue_ = epilogue_;
    kernel->packed_ = packed_;
    return kernel;
  }

 private:
  enum Array : uint8_t { kLeft, kPacked, kOutput, kResidual };

  int64_t PanelCount() const { return ElementCount(b_batch_) * CeilDiv(columns_, cpu_.simd.panel_columns); }

  void Pack(const float* b, Range panels, float* packed) const {
    const int64_t width = cpu_.simd.panel_columns;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t matrix = panel / CeilDiv(columns_, width);
      const int64_t column = panel % CeilDiv(columns_, width) * width;
      const StridedMatrix from{b + OffsetAt(matrix, b_batch_, b_strides_) + column * b_strides_.back(),
                               b_strides_[b_batch_.size()], b_strides_.back()};
      PackMatrix(cpu_.simd, from, depth_, std::min(width, columns_ - column),
                 packed + matrix * packed_floats_ + column * depth_);
    }
  }

  Cpu cpu_;
  int64_t depth_;
  int64_t columns_;
  int64_t packed_floats_;  // Of one matrix.
  int64_t most_rows_ = 0;
  int64_t staging_floats_ = 0;
  Shape b_batch_;
  Strides b_strides_;
  std::shared_ptr<const LoopNest> nest_;  // Its innermost axis is the rows of one product.
  std::shared_ptr<const PreparedEpilogue> epilogue_;
  std::shared_ptr<void> packed_;
  const StreamedRoutines* streamed_ = nullptr;        // If it is read by MultiplyStreamed.
  std::shared_ptr<const QuantizedFactor> quantized_;  // In place of a packed form.
  std::shared_ptr<const Bfloat16Product> bfloat16_;   // If the packed form holds pairs.
};

}  // namespace

std::optional<Offer> ConsiderMatMul(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* matmul = As<FusedMatMulOp>(op);
  if (matmul == nullptr) return std::nullopt;
  const Operand& b = operands.inputs[1];
  const LayoutNeed rows = LayoutNeed::UnitStride(RowMajorOrder(operands.outputs[0].rank()));
  return Offer{{LayoutNeed::UnitStride(RowMajorOrder(operands.inputs[0].rank())),
                b.is_constant() ? LayoutNeed() : LayoutNeed::AnyStrides(RowMajorOrder(b.rank())),
                {},
                rows},
               {rows},
               {EpilogueOp::kResidual},
               [&cpu, matmul](const Operands& placed, WeightCache& cache) {
                 return std::make_unique<MatMulKernel>(cpu, *matmul, placed, cache);
               }};
}

}  // namespace ortlite::cpu
