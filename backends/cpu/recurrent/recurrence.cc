// The steps of RNN, GRU and LSTM: in each, the states of the whole batch times the packed weights, then the gates.
#include "ops/recurrent/recurrence.h"

#include <array>
#include <vector>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/recurrent/gates.h"
#include "core/backend/weight.h"
#include "core/system/interruption.h"

namespace ortlite::cpu {
namespace {

struct RecurrentWeightsKey {
  Shape shape;
  Strides strides;

  bool operator==(const RecurrentWeightsKey&) const = default;
};

// From this many units on, a step is long enough for threads to share.
constexpr int64_t kLeastSharedUnits = 256;

// A direction's weights are packed matrices (gemm.h), with a row for each element of the state. Small gates lie side by
// side in one, but for a GRU's candidate, whose product must wait for the reset gate:
//   LSTM    input output forget candidate
//   GRU     update reset | candidate
// Large ones have a matrix each, so that a thread can take the same units of all.
struct GateMatrix {
  Range columns;   // Among those of all gates.
  int64_t offset;  // In the direction's packed floats.
};

std::vector<GateMatrix> MatricesOf(const Routines& simd, const RecurrenceSettings& settings, int64_t hidden) {
  const int64_t width = settings.gates() * hidden;
  const int64_t joined = settings.cell == Cell::kGru ? 2 * hidden : width;
  const int64_t step = hidden >= kLeastSharedUnits ? hidden : joined;
  std::vector<GateMatrix> matrices;
  for (int64_t first = 0, offset = 0; first < width; first += step) {
    matrices.push_back({{first, std::min(first + step, width)}, offset});
    offset += PackedFloats(simd, hidden, matrices.back().columns.size());
  }
  return matrices;
}

class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(const Cpu& cpu, const RecurrenceOp& op, const Operands& operands, WeightCache& cache)
      : cpu_(cpu),
        settings_(op.settings()),
        sizes_(op.Sizes(operands.Tensors())),
        width_(settings_.gates() * sizes_.hidden),
        matrices_(MatricesOf(cpu.simd, settings_, sizes_.hidden)),
        direction_floats_(matrices_.back().offset +
                          PackedFloats(cpu.simd, sizes_.hidden, matrices_.back().columns.size())),
        weight_strides_(operands.inputs[RecurrenceOp::kWeights].strides) {
    const Operand& weights = operands.inputs[RecurrenceOp::kWeights];
    const int64_t packed_floats = sizes_.directions * direction_floats_;
    if (weights.is_constant()) {
      cached_ = PackedOnce(cache, weights, FormKey(RecurrentWeightsKey{weights.shape(), weights.strides}),
                           packed_floats, [&](const float* first, float* packed) { Pack(first, packed); });
    }
    ScratchLayout layout;
    packed_ = layout.Add<float>(cached_ == nullptr ? packed_floats : 0);
    for (int64_t direction = 0; direction < sizes_.directions; ++direction) {
      const int64_t states = sizes_.batch * sizes_.hidden;
      scratch_[direction] = {{layout.Add<float>(states), layout.Add<float>(states)},
                             layout.Add<float>(states),
                             layout.Add<float>(settings_.quantizes_state ? states : 0),
                             layout.Add<float>(sizes_.batch * width_),
                             layout.Add<int64_t>(sizes_.batch)};
    }
    info_ = {fmt::format("{} float32",
                         settings_.cell == Cell::kLstm ? "lstm" : (settings_.cell == Cell::kGru ? "gru" : "rnn")),
             layout.bytes(), 0, 2 * operands.outputs[0].tensor.size() * width_};
  }

  // Threads that share a step must wait for each other after it. So they take whole directions and sequences if they
  // can: where those go round, and more than one thread reading all weights costs little.
  void Run(const KernelContext& context) const override {
    const auto [steps, batch, directions, hidden] = sizes_;
    for (int64_t sequence = 0; sequence < batch; ++sequence)
      RecurrenceOp::CheckedLength(Length(context, sequence), steps);
    if (cached_ == nullptr) Pack(context.input<float>(RecurrenceOp::kWeights), packed_.In(context.scratch));
    for (int64_t direction = 0; direction < directions; ++direction) Start(context, direction);

    const int64_t wanted = CeilDiv(context.threads().count(), directions);
    const bool cached = ByteCount(DType::kFloat32, direction_floats_) <= cpu_.caches.level2 / 2;
    const int64_t least_rows = cached ? 1 : 2 * cpu_.simd.tile_rows;
    const int64_t groups = settings_.quantizes_state ? 1 : std::clamp<int64_t>(batch / least_rows, 1, wanted);
    const int64_t slices =
        hidden < kLeastSharedUnits ? 1 : std::min(wanted / groups, CeilDiv(hidden, cpu_.simd.panel_columns));
    const auto share_at = [&, sizes = sizes_](int64_t index) {
      return Share{index / slices / groups, PartOf(sizes.batch, groups, index / slices % groups),
                   PartOf(sizes.hidden, slices, index % slices, cpu_.simd.panel_columns)};
    };
    const int64_t shares = directions * groups * slices;
    slices == 1 ? RunApart(context, shares, share_at) : RunInLockstep(context, shares, share_at);
  }

 private:
  // The working memory of one direction. Each array has a row for each sequence.
  struct Scratch {
    std::array<ScratchLayout::Part<float>, 2> states;  // A step reads one, by its parity, and writes the other.
    ScratchLayout::Part<float> cells;
    ScratchLayout::Part<float> quantized;
    ScratchLayout::Part<float> gates;
    ScratchLayout::Part<int64_t> offsets;  // Of this step's row in the projected input.
  };

  // What one thread computes of a step.
  struct Share {
    int64_t direction = 0;
    Range sequences;
    Range units;
  };

  void RunApart(const KernelContext& context, int64_t shares, FunctionRef<Share(int64_t)> share_at) const {
    const int64_t cycles = StepCycles(share_at(0));
    context.threads().ParallelFor(shares, sizes_.steps * cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const Share share = share_at(index);
        for (int64_t step = 0; step < sizes_.steps; ++step) {
          CountWork(cycles);
          BeginStep(context, share.direction, share.sequences, step);
          SumGates(context, share, step);
          FinishStep(context, share, step);
        }
      }
    });
  }

  // Each thread gets the same share in every step, so its part of the weights stays in its cache.
  void RunInLockstep(const KernelContext& context, int64_t shares, FunctionRef<Share(int64_t)> share_at) const {
    const int64_t cycles = StepCycles(share_at(0));
    const auto for_each_share = [&](FunctionRef<void(const Share&)> work) {
      context.threads().ParallelFor(shares, std::max(cycles, kLeastShareCycles), [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index) work(share_at(index));
      });
    };
    const bool reads_all_resets = settings_.cell == Cell::kGru && !settings_.linear_before_reset;
    for (int64_t step = 0; step < sizes_.steps; ++step) {
      CountWork(cycles);
      for (int64_t direction = 0; direction < sizes_.directions; ++direction)
        BeginStep(context, direction, {0, sizes_.batch}, step);
      if (reads_all_resets) for_each_share([&](const Share& share) { SumGates(context, share, step); });
      for_each_share([&](const Share& share) {
        if (!reads_all_resets) SumGates(context, share, step);
        FinishStep(context, share, step);
      });
    }
  }

  // A share that is said to cost less would be joined with its neighbour, and so leave its cache.
  static constexpr int64_t kLeastShareCycles = 4096;

  int64_t StepCycles(const Share& share) const {
    return share.sequences.size() * share.units.size() * width_ / cpu_.simd.lanes;
  }

  void Pack(const float* weights, float* packed) const {
    for (int64_t direction = 0; direction < sizes_.directions; ++direction, packed += direction_floats_) {
      for (const auto& [columns, offset] : matrices_) {
        const float* first = weights + direction * weight_strides_[0] + columns.begin * weight_strides_[1];
        PackMatrix(cpu_.simd, {first, weight_strides_[2], weight_strides_[1]}, sizes_.hidden, columns.size(),
                   packed + offset);
      }
    }
  }

  int64_t Length(const KernelContext& context, int64_t sequence) const {
    const auto* lengths = context.input<int32_t>(RecurrenceOp::kLengths);
    return lengths == nullptr ? sizes_.steps : lengths[sequence];
  }

  // An optional input from `offset` on.
  static const float* InputAt(const KernelContext& context, int input, int64_t offset) {
    const auto* data = context.input<float>(input);
    return data == nullptr ? nullptr : data + offset;
  }

  // Sets the running states and the last ones, which stay zero for a sequence without steps.
  void Start(const KernelContext& context, int64_t direction) const {
    const int64_t floats = sizes_.batch * sizes_.hidden;
    const auto start = [&](int input, float* running, int output) {
      const float* initial = InputAt(context, input, direction * floats);
      initial != nullptr ? std::copy_n(initial, floats, running) : std::fill_n(running, floats, 0.0F);
      std::fill_n(context.output<float>(output) + direction * floats, floats, 0.0F);
    };
    start(RecurrenceOp::kInitialHidden, scratch_[direction].states[0].In(context.scratch), 1);
    if (settings_.cell == Cell::kLstm)
      start(RecurrenceOp::kInitialCell, scratch_[direction].cells.In(context.scratch), 2);
  }

  void BeginStep(const KernelContext& context, int64_t direction, Range sequences, int64_t step) const {
    const Scratch& scratch = scratch_[direction];
    for (int64_t sequence = sequences.begin; sequence < sequences.end; ++sequence) {
      const int64_t length = Length(context, sequence);
      const int64_t time = settings_.RunsBackward(direction) && step < length ? length - 1 - step : step;
      scratch.offsets.In(context.scratch)[sequence] =
          ((time * sizes_.batch + sequence) * sizes_.directions + direction) * width_;
    }
    if (!settings_.quantizes_state) return;
    const std::span<float> quantized(scratch.quantized.In(context.scratch), sizes_.batch * sizes_.hidden);
    std::copy_n(scratch.states[step % 2].In(context.scratch), quantized.size(), quantized.begin());
    RecurrenceOp::QuantizeState(quantized);
  }

  // The states that meet the weights, times one matrix, plus the projected input.
  Product ProductOf(const KernelContext& context, const Share& share, int64_t step, const GateMatrix& matrix) const {
    const Scratch& scratch = scratch_[share.direction];
    const int64_t first = share.sequences.begin;
    const float* states =
        (settings_.quantizes_state ? scratch.quantized : scratch.states[step % 2]).In(context.scratch);
    const float* packed = cached_ != nullptr ? static_cast<const float*>(cached_.get()) : packed_.In(context.scratch);
    return {.rows = share.sequences.size(),
            .columns = matrix.columns.size(),
            .a = {.data = states + first * sizes_.hidden, .pitch = sizes_.hidden, .depth = sizes_.hidden},
            .b = packed + share.direction * direction_floats_ + matrix.offset,
            .output = {scratch.gates.In(context.scratch) + first * width_ + matrix.columns.begin, width_},
            .addend = {context.input<float>(RecurrenceOp::kProjected) + matrix.columns.begin, 0,
                       scratch.offsets.In(context.scratch) + first}};
  }

  // If the weights overflow the cache, the panels that a step read last are still there. So odd steps go backwards.
  bool Reverses(const Share& share, int64_t step) const {
    return step % 2 == 1 && share.sequences.size() <= cpu_.simd.tile_rows &&
           ByteCount(DType::kFloat32, share.units.size() * width_) > cpu_.caches.level2 / 2;
  }

  void MultiplyShare(const Product& product, const Share& share, int64_t step) const {
    const Range columns = product.columns == sizes_.hidden ? share.units : Range{0, product.columns};
    if (!Reverses(share, step)) return Multiply(cpu_, product, columns);
    const int64_t panel = product.rows == 1 ? Routines::kRowVectors * cpu_.simd.lanes : cpu_.simd.panel_columns;
    for (int64_t first = columns.begin + RoundUp(columns.size(), panel) - panel; first >= columns.begin; first -= panel)
      Multiply(cpu_, product, {first, std::min(first + panel, columns.end)});
  }

  GateEquations EquationsOf(const Share& share) const {
    return {cpu_.simd, settings_, share.direction, sizes_.hidden, share.units.size()};
  }

  // All but a GRU's candidate. The gates of a sequence that has ended mean nothing.
  void SumGates(const KernelContext& context, const Share& share, int64_t step) const {
    const bool gru = settings_.cell == Cell::kGru;
    const size_t count = matrices_.size() - (gru ? 1 : 0);
    for (size_t index = 0; index < count; ++index) {
      const GateMatrix& matrix = matrices_[Reverses(share, step) ? count - 1 - index : index];
      MultiplyShare(ProductOf(context, share, step, matrix), share, step);
    }
    if (!gru) return;
    const Product first = ProductOf(context, share, step, matrices_[0]);
    for (int64_t row = 0; row < first.rows; ++row) {
      EquationsOf(share).ResetGru(first.output.Row(row) + share.units.begin,
                                  first.a.data + row * first.a.pitch + share.units.begin);
    }
  }

  void SumCandidate(const KernelContext& context, const Share& share, int64_t step) const {
    Product product = ProductOf(context, share, step, matrices_.back());
    if (settings_.linear_before_reset) {
      product.addend = {InputAt(context, RecurrenceOp::kResetBias, share.direction * sizes_.hidden), 0};
    } else {
      product.a = {.data = product.output.data - sizes_.hidden, .pitch = width_, .depth = sizes_.hidden};
    }
    MultiplyShare(product, share, step);
  }

  void FinishStep(const KernelContext& context, const Share& share, int64_t step) const {
    if (settings_.cell == Cell::kGru) SumCandidate(context, share, step);
    const auto [steps, batch, directions, hidden] = sizes_;
    const Scratch& scratch = scratch_[share.direction];
    const GateEquations equations = EquationsOf(share);
    const int64_t unit = share.units.begin;
    const int64_t units = share.units.size();
    const bool lstm = settings_.cell == Cell::kLstm;
    for (int64_t sequence = share.sequences.begin; sequence < share.sequences.end; ++sequence) {
      const int64_t length = Length(context, sequence);
      const int64_t offset = scratch.offsets.In(context.scratch)[sequence];
      const int64_t place = sequence * hidden + unit;
      float* gates = scratch.gates.In(context.scratch) + sequence * width_ + unit;
      const float* previous = scratch.states[step % 2].In(context.scratch) + place;
      float* state = scratch.states[1 - step % 2].In(context.scratch) + place;
      float* cell = scratch.cells.In(context.scratch) + place;
      float* result = context.output<float>() + offset / settings_.gates() + unit;
      if (step >= length) {
        std::copy_n(previous, units, state);
        std::fill_n(result, units, 0.0F);
        continue;
      }
      if (lstm) {
        const float* peepholes = InputAt(context, RecurrenceOp::kPeepholes, share.direction * 3 * hidden + unit);
        equations.UpdateLstm(gates, peepholes, state, cell);
      } else if (settings_.cell == Cell::kGru) {
        equations.UpdateGru(gates, context.input<float>(RecurrenceOp::kProjected) + offset + unit, previous, state);
      } else {
        equations.UpdateRnn(gates, state);
      }
      std::copy_n(state, units, result);
      if (step + 1 < length) continue;
      std::copy_n(state, units, context.output<float>(1) + share.direction * batch * hidden + place);
      if (lstm) std::copy_n(cell, units, context.output<float>(2) + share.direction * batch * hidden + place);
      // A finished sequence has no say in how the others' states are quantized.
      std::fill_n(state, units, 0.0F);
    }
  }

  Cpu cpu_;
  RecurrenceSettings settings_;
  RecurrenceSizes sizes_;
  int64_t width_;  // Of all gates.
  std::vector<GateMatrix> matrices_;
  int64_t direction_floats_;
  Strides weight_strides_;
  std::shared_ptr<void> cached_;  // The packed weights if they are constant; else each run packs them into packed_.
  ScratchLayout::Part<float> packed_;
  std::array<Scratch, 2> scratch_;
};

}  // namespace

std::optional<Offer> ConsiderRecurrence(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* recurrence = As<RecurrenceOp>(op);
  if (recurrence == nullptr || operands.outputs[0].dtype() != DType::kFloat32) return std::nullopt;
  Offer offer;
  for (const Operand& input : operands.inputs) offer.inputs.push_back(LayoutNeed::Dense(RowMajorOrder(input.rank())));
  for (const Operand& output : operands.outputs)
    offer.outputs.push_back(LayoutNeed::Dense(RowMajorOrder(output.rank())));
  const bool constant = operands.inputs[RecurrenceOp::kWeights].is_constant();
  offer.inputs[RecurrenceOp::kWeights] = constant ? LayoutNeed() : LayoutNeed::AnyStrides(RowMajorOrder(3));
  offer.prepare = [&cpu, recurrence](const Operands& placed, WeightCache& cache) {
    return std::make_unique<RecurrenceKernel>(cpu, *recurrence, placed, cache);
  };
  return offer;
}

}  // namespace ortlite::cpu
