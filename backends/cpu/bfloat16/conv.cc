#include "backends/cpu/bfloat16/conv.h"

#include <array>
#include <cmath>

#include "backends/cpu/bfloat16/pair_panels.h"
#include "backends/cpu/conv/direct.h"
#include "backends/cpu/conv/small_groups.h"

namespace ortlite::cpu {
namespace {

struct PairPanelsKey {
  bool operator==(const PairPanelsKey&) const = default;
};

// The pairs of a pixel in the copy, where each group starts a new one. Pixels that lay a large power of two apart would
// push each other out of the cache.
int64_t PixelPitch(const ConvProblem& problem) {
  const int64_t pairs = problem.groups * PairsOf(problem.inputs);
  return pairs % 256 == 0 ? OddLines(pairs) : pairs;
}

// The batch and the spatial axes of a shape, or of its strides.
std::vector<int64_t> WithoutChannels(std::vector<int64_t> values) {
  values.erase(values.begin() + 1);
  return values;
}

// The same convolution on the copy.
ConvProblem OnPairs(const Cpu& cpu, ConvProblem problem, const Operand& data) {
  const Strides strides = DenseStrides(WithoutChannels(data.shape()));
  problem.pixel_pitch = PixelPitch(problem);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    problem.axes[axis].input_pitch = strides[axis] * problem.pixel_pitch;
  problem.inputs = PairsOf(problem.inputs);
  problem.has_prologue = false;
  const std::array fill = {problem.fill, problem.fill};
  Bfloat16RoutinesFor(cpu.isa)->round_rows({fill.data()}, {&problem.fill}, 1, 2);
  return problem;
}

class PairConv final : public ConvMethod {
 public:
  PairConv(const Cpu& cpu, const ConvProblem& problem, const Operand& data, bool rounds, WeightCache& cache,
           ScratchLayout& shared, ScratchLayout& worker)
      : routines_(*Bfloat16RoutinesFor(cpu.isa)),
        rounds_(rounds),
        has_prologue_(problem.has_prologue),
        images_(data.shape()[0]),
        channels_(data.shape()[1]),
        image_pixels_(data.tensor.size() / images_ / channels_),
        block_pixels_(CeilDiv(kBlockFloats, channels_)),
        run_channels_(problem.inputs % 2 == 0 ? channels_ : problem.inputs),
        pitch_(PixelPitch(problem)),
        pixels_(
            Coalesce(WithoutChannels(data.shape()), RowMajorOrder(data.rank() - 1), {WithoutChannels(data.strides)})),
        copy_(shared.Add<float>(CheckedMultiply(images_ * image_pixels_, pitch_))),
        prologue_results_(worker.Add<float>(has_prologue_ ? block_pixels_ * channels_ : 0)),
        direct_(ForPairs(cpu), OnPairs(cpu, problem, data), PairPanelsOf(cpu, problem, cache), nullptr, worker) {}

  std::string name() const override { return direct_.name(); }

  void Run(const ConvRun& run) const override {
    if (rounds_) Round(run);
    std::array<const void*, EpilogueOp::kResidual + 1> inputs;
    std::copy_n(run.context.inputs, inputs.size(), inputs.begin());
    inputs[EpilogueOp::kData] = copy_.In(run.context.scratch);
    KernelContext context = run.context;
    context.inputs = inputs.data();
    direct_.Run({.context = context,
                 .prepared_epilogue = run.prepared_epilogue,
                 .epilogue = run.epilogue,
                 .summary = run.summary});
  }

 private:
  static constexpr int64_t kBlockFloats = 4096;  // The prologue's results stay in the first-level cache.

  void Round(const ConvRun& run) const {
    const int64_t blocks = CeilDiv(image_pixels_, block_pixels_);
    run.context.threads().ParallelFor(images_ * blocks, kBlockFloats / 4, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t image = index / blocks;
        const Range block = PartOf(image_pixels_, blocks, index % blocks);
        ForEachRun(pixels_, {image * image_pixels_ + block.begin, image * image_pixels_ + block.end},
                   [&](int64_t first, int64_t count) {
                     RoundPixels(run, image, {first, first + count}, worker);
                   });
      }
    });
  }

  // For pixels of one image that lie evenly.
  void RoundPixels(const ConvRun& run, int64_t image, Range pixels, int worker) const {
    ConstRows from{run.input() + OffsetIn(pixels_, 0, pixels.begin), pixels_.strides[0].back()};
    if (has_prologue_) {
      float* results = prologue_results_.In(run.context.scratch_of(worker));
      routines_.simd.affine_rows(from, {}, {results, channels_}, pixels.size(), channels_, run.PrologueOf(image));
      from = {results, channels_};
    }
    Rows to{copy_.In(run.context.scratch) + pixels.begin * pitch_, pitch_};
    for (int64_t channel = 0; channel < channels_; channel += run_channels_, to.data += PairsOf(run_channels_))
      routines_.round_rows(from.From(channel), to, pixels.size(), run_channels_);
  }

  const Bfloat16Routines& routines_;
  bool rounds_;
  bool has_prologue_;
  int64_t images_;
  int64_t channels_;
  int64_t image_pixels_;
  int64_t block_pixels_;
  int64_t run_channels_;  // Those that are rounded together: all, or a group that ends in half a pair.
  int64_t pitch_;
  LoopNest pixels_;  // Of the data.
  ScratchLayout::Part<float> copy_;
  ScratchLayout::Part<float> prologue_results_;
  DirectConv direct_;
};

}  // namespace

bool Bfloat16Pays(const Cpu& cpu, const FusedConvOp& op, const Operand& data, std::span<const ConvProblem> problems,
                  std::span<const std::optional<Tiling>> tilings) {
  constexpr double kElementCycles = 0.25;  // For the copy, which mostly waits for its bytes.
  constexpr double kPixelCycles = 3;
  constexpr float kLargestFill = 3e38F;  // One that became infinite would make a NaN of the zero in half a pair.
  const ConvProblem& first = problems[0];
  const int64_t depth = first.weights.tensor.size() / first.groups / first.outputs;
  if (Bfloat16RoutinesOf(cpu) == nullptr || op.plain_sums || !first.weights.is_constant() ||
      !SuitsBfloat16(depth, first.outputs) || HasSmallGroups(cpu.simd, first) || !(std::abs(op.fill) < kLargestFill)) {
    return false;
  }
  if (depth == first.inputs) return true;  // Filters of one tap may be held as pairs alone.
  const auto elements = static_cast<double>(data.tensor.size());
  double gain = -elements * (kElementCycles + kPixelCycles / static_cast<double>(data.shape()[1]));
  for (size_t index = 0; index < problems.size(); ++index) {
    gain += ExpectedCycles(cpu, problems[index], tilings[index]) -
            ExpectedCycles(cpu, OnPairs(cpu, problems[index], data), std::nullopt);
  }
  return gain > 0;
}

ConvPanels PairPanelsOf(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache) {
  const WeightLayout& layout = problem.weight_layout;
  StridedMatrix matrix{nullptr, layout.input_stride, layout.output_stride};
  const int64_t rows = problem.Taps() * PairsOf(problem.inputs);
  const int64_t group_pairs = PackedFloats(cpu.simd, rows, problem.outputs);
  const auto pack = [&](const float* weights, float* packed) {
    for (int64_t group = 0; group < problem.groups; ++group) {
      for (int64_t tap = 0; tap < problem.Taps(); ++tap) {
        matrix.data = weights + group * layout.group_stride + layout.tap_offsets[tap];
        PackPairs(*Bfloat16RoutinesFor(cpu.isa), matrix, problem.inputs, problem.outputs,
                  {packed + group * group_pairs, rows, tap * PairsOf(problem.inputs)});
      }
    }
  };
  std::shared_ptr<void> memory = PairPanels::MemoryOf(problem.weights, matrix, problem.inputs, problem.outputs);
  if (memory == nullptr) memory = problem.Packed(cache, FormKey(PairPanelsKey()), problem.groups * group_pairs, pack);
  return {static_cast<const float*>(memory.get()), memory, rows};
}

std::unique_ptr<ConvMethod> MakeBfloat16Conv(const Cpu& cpu, const ConvProblem& problem, const Operand& data,
                                             ConvPhase phase, WeightCache& cache, ScratchLayout& shared,
                                             ScratchLayout& worker) {
  if (phase.count > 1 || !DirectConv::IsMatrixProduct(problem))
    return std::make_unique<PairConv>(cpu, problem, data, phase.index == 0, cache, shared, worker);
  // Each pixel is read once, so a block of them is rounded into the cache, and no copy is made.
  return std::make_unique<DirectConv>(cpu, problem, PairPanelsOf(cpu, problem, cache),
                                      std::make_shared<Bfloat16Product>(cpu, problem.inputs, problem.outputs), worker);
}

}  // namespace ortlite::cpu
