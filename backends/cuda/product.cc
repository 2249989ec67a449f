#include "backends/cuda/product.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/cuda/tiling.h"
#include "ops/tensor/pad.h"

namespace ortlite::cuda {
namespace {

// One phase along one axis.
struct AxisPhase {
  int64_t first_output;
  int64_t outputs;
  int64_t first_tap;
  int64_t taps;
  int64_t start;
};

// In a transposed convolution, the taps that meet one output are this far apart.
int64_t TapStep(const WindowAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }

std::vector<AxisPhase> PhasesOf(const WindowAxis& axis, bool transposed) {
  if (!transposed) return {{0, axis.output, 0, axis.kernel, -axis.pad_begin}};
  std::vector<AxisPhase> phases;
  for (int64_t first = 0; first < std::min(axis.stride, axis.output); ++first) {
    const auto reach = [&](int64_t tap) { return first + axis.pad_begin - tap * axis.dilation; };
    int64_t tap = 0;
    while (tap < axis.kernel && reach(tap) % axis.stride != 0) ++tap;
    phases.push_back({first, CeilDiv(axis.output - first, axis.stride), tap, CeilDiv(axis.kernel - tap, TapStep(axis)),
                      reach(tap) / axis.stride});
  }
  return phases;
}

// Sets the run of consecutive sources, and a table of the others if there are any.
void MapSources(const ProductAxis& axis, const Gpu& gpu, Holdings& holdings, InputAxis& mapped) {
  const IndexList sources = axis.sources.size() > 0 ? axis.sources : IndexList::Identity(axis.window.input);
  const int64_t begin = sources.even_begin();
  const int64_t end = sources.step() == 1 ? sources.even_end() : begin;
  mapped.direct_begin = static_cast<int>(begin);
  mapped.direct_count = static_cast<int>(end - begin);
  mapped.shift = static_cast<int>(sources[begin] - begin);
  std::vector<int> others;
  for (int64_t at = 0; at < begin; ++at) others.push_back(static_cast<int>(sources[at]));
  for (int64_t at = end; at < sources.size(); ++at) others.push_back(static_cast<int>(sources[at]));
  if (std::ranges::count(others, kFillIndex) == std::ssize(others)) return;
  mapped.table_size = static_cast<int>(sources.size());
  mapped.table = holdings.Upload(gpu, others);
}

class ProductKernel {
 public:
  ProductKernel(const Target& target, const Product& product, const Epilogue& epilogue, const Operands& operands,
                WeightCache& cache, Holdings& holdings)
      : depthwise_(product.depthwise),
        arithmetic_(depthwise_ ? Arithmetic::kFloat32 : target.arithmetic),
        addend_(std::ssize(operands.inputs) > EpilogueOp::kBias && operands.inputs[EpilogueOp::kBias].present()),
        residual_(epilogue.residual),
        data_(product.data, arithmetic_, product.prologue, false),
        weights_(
            product.weights, arithmetic_, {},
            depthwise_ || arithmetic_ != Arithmetic::kFloat32 || operands.inputs[EpilogueOp::kWeights].is_constant()) {
    const Gpu& gpu = target.gpu;
    if (const Operand& weights = operands.inputs[EpilogueOp::kWeights]; weights.is_constant()) {
      prepared_.weights = holdings.Keep<uint4>(weights_.PackConstant(gpu, weights, cache));
    }
    if (product.fill != 0) {
      const Factor fill({{product.data.shape.back()}, {0}}, arithmetic_, {}, true);
      prepared_.fill = holdings.Keep<uint4>(fill.PackConstant(gpu, &product.fill));
    }
    prepared_.epilogue = UploadEpilogue(epilogue, gpu, holdings);
    DescribeArrays(product, gpu, holdings);
    ListPhases(product);
    info_ = {product.name, 0, 0, product.flops};
    if (!depthwise_) Tile(gpu);
    weights_offset_ = data_.packed_bytes();
    sums_offset_ = weights_offset_ + (prepared_.weights == nullptr ? weights_.packed_bytes() : 0);
    info_.scratch_bytes += sums_offset_;
  }

  const KernelInfo& info() const { return info_; }

  cudaError_t operator()(const KernelContext& context, Queue& queue) const {
    ProductArguments arguments = prepared_;
    arguments.data = data_.Chunks(context.input<float>(EpilogueOp::kData), context.scratch, queue);
    if (arguments.weights == nullptr) {
      arguments.weights =
          weights_.Chunks(context.input<float>(EpilogueOp::kWeights), context.scratch + weights_offset_, queue);
    }
    arguments.output = context.output<float>();
    if (addend_) arguments.epilogue.addend = context.input<float>(EpilogueOp::kBias);
    if (residual_) arguments.epilogue.residual = context.input<float>(EpilogueOp::kResidual);
    const bool split = arguments.splits.size > 1;
    if (split) arguments.partial_sums = reinterpret_cast<float*>(context.scratch + sums_offset_);
    cudaError_t status = cudaSuccess;
    for (size_t first = 0; first < phases_.size() && status == cudaSuccess; first += kPhasesPerLaunch) {
      arguments.phase_count = MakeDivider(std::min<int64_t>(kPhasesPerLaunch, phases_.size() - first));
      std::copy_n(&phases_[first], arguments.phase_count.size, arguments.phases);
      status = depthwise_ ? EnqueueDepthwise(arguments, queue.stream())
                          : EnqueueGemm(arithmetic_, tile_, arguments, queue.stream());
      if (split && status == cudaSuccess) status = EnqueueSumOfSplits(arguments, queue.stream());
    }
    return status;
  }

 private:
  void DescribeArrays(const Product& product, const Gpu& gpu, Holdings& holdings) {
    const FloatView& output = product.output;
    const FloatView& residual = residual_ ? product.residual : output;
    const int images = product.batch_rank;  // The position of that axis.
    const int last = static_cast<int>(output.shape.size()) - 1;
    prepared_.columns = static_cast<int>(output.shape[last]);
    prepared_.quads = MakeDivider(CeilDiv(prepared_.columns, 4));
    prepared_.whole_quads = prepared_.columns % 4 == 0 &&
                            ComesInRuns(output.offset, output.shape, output.strides, last, 4) &&
                            ComesInRuns(residual.offset, residual.shape, residual.strides, last, 4);
    prepared_.chunks_per_tap = MakeDivider(data_.chunks_per_run());
    prepared_.column_pitch = weights_.pitches()[images];
    const auto of_batches = [&](const Strides& all) { return Strides(all.begin(), all.begin() + images); };
    prepared_.batches = MakeNest<ProductArguments::kArrays>(
        of_batches(output.shape), RowMajorOrder(images),
        {of_batches(data_.pitches()), of_batches(weights_.pitches()), of_batches(output.strides),
         of_batches(residual.strides), Strides(images, product.channels_per_batch)});
    prepared_.images = {.pitch = data_.pitches()[images],
                        .output_pitch = output.strides[images],
                        .residual_pitch = residual.strides[images]};
    prepared_.rank = static_cast<int>(product.axes.size());
    for (int index = 0; index < prepared_.rank; ++index) {
      const int position = last - 1 - index;
      const ProductAxis& axis = product.axes[prepared_.rank - 1 - index];
      const WindowAxis& window = axis.window;
      const int64_t output_step = product.transposed ? window.stride : 1;
      const int64_t tap_step = product.transposed ? TapStep(window) : 1;
      prepared_.axes[index] = {
          .stride = static_cast<int>(window.stride / output_step),
          .dilation =
              static_cast<int>(product.transposed ? -window.dilation * tap_step / window.stride : window.dilation),
          .pitch = data_.pitches()[position],
          .weight_pitch = static_cast<int>(weights_.pitches()[position] * std::min(tap_step, window.kernel)),
          .output_pitch = output.strides[position] * output_step,
          .residual_pitch = residual.strides[position] * output_step};
      MapSources(axis, gpu, holdings, prepared_.axes[index]);
    }
  }

  // Every combination of the axes' phases, the deepest first, so that the grid ends with the quickest blocks.
  void ListPhases(const Product& product) {
    phases_ = {{.rows = product.output.shape[product.batch_rank], .depth = static_cast<int>(data_.chunks_per_run())}};
    for (int index = 0; index < prepared_.rank; ++index) {
      const int position = product.batch_rank + prepared_.rank - index;
      std::vector<Phase> longer;
      for (const AxisPhase& along : PhasesOf(product.axes[prepared_.rank - 1 - index].window, product.transposed)) {
        for (Phase phase : phases_) {
          phase.rows *= along.outputs;
          phase.outputs[index] = MakeDivider(along.outputs);
          phase.taps[index] = MakeDivider(std::max<int64_t>(along.taps, 1));
          phase.starts[index] = static_cast<int>(along.start);
          phase.depth *= static_cast<int>(along.taps);
          phase.first_weight += static_cast<int>(along.first_tap * weights_.pitches()[position]);
          phase.first_output += along.first_output * product.output.strides[position];
          if (residual_) phase.first_residual += along.first_output * product.residual.strides[position];
          longer.push_back(phase);
        }
      }
      phases_ = std::move(longer);
    }
    std::ranges::stable_sort(phases_, std::greater(), &Phase::depth);
    prepared_.most_rows = MakeDivider(std::ranges::max(phases_, {}, &Phase::rows).rows);
  }

  void Tile(const Gpu& gpu) {
    const GemmSize size{prepared_.batches.count * std::min<int64_t>(std::ssize(phases_), kPhasesPerLaunch),
                        prepared_.most_rows.size, prepared_.columns, phases_[0].depth};
    const Tiling tiling = ChooseTiling(gpu, arithmetic_, size);
    const auto& tile = kTiles[tile_ = tiling.tile];
    prepared_.stages = tiling.stages;
    prepared_.splits = MakeDivider(tiling.splits);
    prepared_.row_tiles = MakeDivider(CeilDiv(size.rows, tile.rows));
    prepared_.column_tiles = MakeDivider(CeilDiv(size.columns, tile.columns));
    const int64_t blocks =
        ElementCount(Shape{size.products, tiling.splits, prepared_.row_tiles.size, prepared_.column_tiles.size});
    if (blocks > INT32_MAX) Unsupported("the product needs {} blocks, which is too many for CUDA", blocks);
    Check(PrepareGemm(arithmetic_, tile_, gpu.SharedBytesForEachOf(1)), "grant a kernel its shared memory");
    constexpr std::array kNames = {"fp32", "tf32", "fp16"};
    info_.name += fmt::format(" {} {}x{}", kNames[static_cast<int>(arithmetic_)], tile.rows, tile.columns);
    if (tiling.splits == 1) return;
    info_.name += fmt::format(" split {}", tiling.splits);
    info_.scratch_bytes =
        ElementCount(Shape{size.products, tiling.splits, size.rows, prepared_.quads.size, sizeof(float4)});
  }

  bool depthwise_;
  Arithmetic arithmetic_;
  bool addend_;
  bool residual_;
  Factor data_;
  Factor weights_;
  ProductArguments prepared_;
  std::vector<Phase> phases_;
  int tile_ = 0;
  KernelInfo info_;

  // The scratch holds the packed data, the packed weights and the partial sums, of which each may be absent.
  int64_t weights_offset_ = 0;
  int64_t sums_offset_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> PrepareProduct(const Target& target, const Product& product, const Epilogue& epilogue,
                                       const Operands& operands, WeightCache& cache) {
  Holdings holdings;
  const ProductKernel kernel(target, product, epilogue, operands, cache, holdings);
  return MakeKernel(kernel.info(), kernel, std::move(holdings));
}

}  // namespace ortlite::cuda
