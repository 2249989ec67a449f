// AttnLSTM: an LSTM whose data is followed by the attention of the step before, which starts as zeros. After each step
//   context   = softmax over the memory's steps of (V . tanh(memory MW + hidden QW)), times the memory
//   attention = [hidden, context] AW, or the context where there is no AW
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/recurrent/layer.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

using enum RecurrentLayerOp::Input;
using Vector = std::vector<double>;
using Row = std::span<const double>;

// These follow the inputs of LSTM.
enum MoreInput : uint8_t {
  kQueryWeights = 8,
  kMemoryWeights,
  kScoreWeights,
  kMemory,
  kMemoryLengths,
  kAttentionWeights,
  kInputCount
};

double Dot(Row a, Row b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// row x matrix
Vector Product(Row row, Row matrix, int64_t columns) {
  CountWork(std::ssize(matrix));
  Vector sums(columns);
  for (int64_t k = 0; k < std::ssize(row); ++k) {
    for (int64_t column = 0; column < columns; ++column) sums[column] += row[k] * matrix[k * columns + column];
  }
  return sums;
}

// One sequence in one direction.
class Pass {
 public:
  Pass(const RecurrenceSettings& settings, const Inputs& inputs, const std::vector<Vector>& wide, int64_t direction,
       int64_t sequence)
      : settings_(settings),
        inputs_(inputs),
        wide_(wide),
        direction_(direction),
        size_(inputs[kRecurrentWeights].shape()[2]) {
    const int64_t slot = direction * inputs[kData].shape()[1] + sequence;
    const auto initial = [&](int input) {
      return inputs.has(input) ? Vector(wide[input].begin() + slot * size_, wide[input].begin() + (slot + 1) * size_)
                               : Vector(size_);
    };
    hidden_ = initial(kInitialHidden);
    cell_ = initial(kInitialCell);
    attention_.resize(inputs[kWeights].shape()[2] - inputs[kData].shape()[2]);
    const Shape& memory = inputs[kMemory].shape();
    const int64_t length = inputs.has(kMemoryLengths) ? inputs[kMemoryLengths].values<int32_t>()[sequence] : memory[1];
    if (length < 1 || length > memory[1]) Invalid("memory_seq_lens holds {}, but M has {} steps", length, memory[1]);
    memory_ = Part(kMemory, sequence).first(length * memory[2]);
    RequireRoom(CheckedMultiply(length, inputs[kScoreWeights].shape()[1]), sizeof(double));
    for (int64_t step = 0; step < length; ++step)
      keys_.push_back(
          Product(memory_.subspan(step * memory[2], memory[2]), Own(kMemoryWeights), std::ssize(Own(kScoreWeights))));
  }

  const Vector& hidden() const { return hidden_; }
  const Vector& cell() const { return cell_; }

  void Step(Row data) {
    Vector joined(data.begin(), data.end());
    joined.insert(joined.end(), attention_.begin(), attention_.end());
    CountWork(std::ssize(Own(kWeights)) + std::ssize(Own(kRecurrentWeights)));
    Vector gates(4 * size_);
    for (int64_t row = 0; row < 4 * size_; ++row) {
      gates[row] = Dot(joined, Own(kWeights).subspan(row * joined.size())) +
                   Dot(hidden_, Own(kRecurrentWeights).subspan(row * size_));
      if (inputs_.has(kBias)) gates[row] += Own(kBias)[row] + Own(kBias)[4 * size_ + row];
    }
    const GateActivation* activations = &settings_.activations[3 * direction_];
    for (int64_t i = 0; i < size_; ++i) {
      // The gates are input, output, forget and candidate. The first three have peepholes.
      const auto gate = [&](int64_t number) {
        const int64_t row = number * size_ + i;
        const double peeped = number < 3 && inputs_.has(kPeepholes) ? Own(kPeepholes)[row] * cell_[i] : 0;
        return activations[number / 3](std::clamp<double>(gates[row] + peeped, -settings_.clip, settings_.clip));
      };
      cell_[i] = (settings_.input_forget ? 1 - gate(0) : gate(2)) * cell_[i] + gate(0) * gate(3);
      hidden_[i] = gate(1) * activations[2](cell_[i]);
    }
    Attend();
  }

 private:
  // What an input holds at an index of its first axis.
  Row Part(int input, int64_t index) const {
    const int64_t size = inputs_[input].size() / inputs_[input].shape()[0];
    return Row(wide_[input]).subspan(index * size, size);
  }
  Row Own(int input) const { return Part(input, direction_); }

  void Attend() {
    const Row weights = Own(kScoreWeights);
    const Vector query = Product(hidden_, Own(kQueryWeights), std::ssize(weights));
    Vector scores(keys_.size());
    for (size_t step = 0; step < keys_.size(); ++step) {
      CountWork(20 * std::ssize(query));
      for (size_t i = 0; i < query.size(); ++i) scores[step] += weights[i] * std::tanh(keys_[step][i] + query[i]);
    }
    const double largest = std::ranges::max(scores);
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - largest);
    for (double& score : scores) score /= sum;
    Vector context = Product(scores, memory_, inputs_[kMemory].shape()[2]);
    if (inputs_.has(kAttentionWeights)) {
      context.insert(context.begin(), hidden_.begin(), hidden_.end());
      context = Product(context, Own(kAttentionWeights), std::ssize(attention_));
    }
    attention_ = std::move(context);
  }

  const RecurrenceSettings& settings_;
  const Inputs& inputs_;
  const std::vector<Vector>& wide_;  // The elements of each input.
  int64_t direction_;
  int64_t size_;
  Vector hidden_;
  Vector cell_;
  Vector attention_;
  Row memory_;
  std::vector<Vector> keys_;
};

// Has the outputs of LSTM.
class AttendingRecurrenceOp final : public TensorOp {
 public:
  AttendingRecurrenceOp(RecurrenceSettings settings, std::optional<int64_t> hidden_size)
      : settings_(std::move(settings)), hidden_size_(hidden_size) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const DType dtype = inputs[kData].dtype();
    for (int input = 0; input < inputs.size(); ++input) {
      const bool counts = input == int{kLengths} || input == int{kMemoryLengths};
      if (inputs.has(input)) inputs.Typed(input, "an input", {counts ? DType::kInt32 : dtype});
    }
    const Shape& data = inputs.Ranked(kData, "X", 3).shape();
    const int64_t hidden = hidden_size_.value_or(inputs.Ranked(kRecurrentWeights, "R", 3).shape()[2]);
    const Shape& memory = inputs.Ranked(kMemory, "M", 3).shape();
    const int64_t scores = inputs.Ranked(kScoreWeights, "V", 2).shape()[1];
    const int64_t attention =
        inputs.has(kAttentionWeights) ? inputs.Ranked(kAttentionWeights, "AW", 3).shape()[2] : memory[2];
    const int64_t directions = settings_.directions();
    const Shape state = {directions, data[1], hidden};
    inputs.Ranked(kQueryWeights, "QW", 3);
    inputs.Ranked(kMemoryWeights, "MW", 3);
    RequireShape(inputs, kWeights, "W", {directions, CheckedMultiply(4, hidden), CheckedAdd(data[2], attention)});
    RequireShape(inputs, kRecurrentWeights, "R", {directions, 4 * hidden, hidden});
    RequireShape(inputs, kBias, "B", {directions, CheckedMultiply(8, hidden)});
    RequireShape(inputs, kLengths, "sequence_lens", {data[1]});
    RequireShape(inputs, kInitialHidden, "initial_h", state);
    RequireShape(inputs, kInitialCell, "initial_c", state);
    RequireShape(inputs, kPeepholes, "P", {directions, 3 * hidden});
    RequireShape(inputs, kQueryWeights, "QW", {directions, hidden, scores});
    RequireShape(inputs, kMemoryWeights, "MW", {directions, memory[2], scores});
    RequireShape(inputs, kScoreWeights, "V", {directions, scores});
    RequireShape(inputs, kMemory, "M", {data[1], memory[1], memory[2]});
    RequireShape(inputs, kMemoryLengths, "memory_seq_lens", {data[1]});
    RequireShape(inputs, kAttentionWeights, "AW", {directions, CheckedAdd(hidden, memory[2]), attention});
    return {{dtype, {data[0], directions, data[1], hidden}}, {dtype, state}, {dtype, state}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    std::vector<Vector> wide(kInputCount);
    for (int input = 0; input < inputs.size(); ++input) {
      if (inputs.has(input)) wide[input] = Widen<double>(inputs[input]);
    }
    for (Tensor& output : outputs) FillZero(output);
    const Shape& data = inputs[kData].shape();
    const int64_t hidden = outputs[1].shape()[2];
    const int64_t slots = settings_.directions() * data[1];
    for (int64_t slot = 0; slot < slots; ++slot) {
      const int64_t sequence = slot % data[1];
      const int64_t length = inputs.has(kLengths)
                                 ? RecurrenceOp::CheckedLength(inputs[kLengths].values<int32_t>()[sequence], data[0])
                                 : data[0];
      if (length == 0) continue;
      Pass pass(settings_, inputs, wide, slot / data[1], sequence);
      for (int64_t done = 0; done < length; ++done) {
        const int64_t step = settings_.RunsBackward(slot / data[1]) ? length - 1 - done : done;
        pass.Step(Row(wide[kData]).subspan((step * data[1] + sequence) * data[2], data[2]));
        Narrow<double>(pass.hidden(), outputs[0], (step * slots + slot) * hidden);
      }
      Narrow<double>(pass.hidden(), outputs[1], slot * hidden);
      Narrow<double>(pass.cell(), outputs[2], slot * hidden);
    }
  }

 private:
  RecurrenceSettings settings_;
  std::optional<int64_t> hidden_size_;
};

OpPointer ParseAttentionLstm(NodeDef& node) {
  RefuseAttributes(node, {"layout", "output_sequence"});
  const RecurrentLayerOp lstm(node, Cell::kLstm);
  return std::make_shared<AttendingRecurrenceOp>(lstm.settings(), lstm.hidden_size());
}

}  // namespace

void RegisterAttentionLstm(Registry& registry) {
  registry.Add({"AttnLSTM", 1, {3, 14}, {0, 3}, kFloatTypes, ParseAttentionLstm, kMicrosoftDomain});
}

}  // namespace ortlite
