#include "ops/transformer/attention_op.h"

#include <cmath>
#include <limits>
#include <span>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"

namespace ortlite {
namespace {

using enum AttentionOp::Input;
using enum AttentionOp::WithoutKeys;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Shape LeadingAxes(const Shape& shape) { return {shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)}; }

// One head of the reference kernel.
template <typename Float>
class Head {
 public:
  Head(const AttentionOp& op, const Inputs& inputs, const Shape& output, int64_t index)
      : op_(op), inputs_(inputs), depth_(inputs[kQueries].shape().back()), width_(output.back()) {
    const Shape output_heads = LeadingAxes(output);
    for (int input = 0; input < inputs.size(); ++input) {
      Matrix& matrix = matrices_.emplace_back();
      if (!inputs.has(input)) continue;
      const Shape& heads = op.HeadsOf(input, output_heads);
      Shape whole = heads;
      whole.resize(heads.size() + 2);
      const Strides strides = BroadcastStrides(inputs[input].shape(), whole);
      matrix = {inputs[input].data(), OffsetAt(index, heads, strides), strides[heads.size()], strides.back()};
    }
    bounds_ = op.BoundsOf(At<int64_t>(kOffsets), At<int64_t>(kLengths), inputs[kKeys].shape().back());
  }

  // `weights` has room for all keys.
  void Attend(int64_t query, std::span<double> weights, std::span<double> result) const {
    const int64_t begin = bounds_.Begin(query);
    weights = weights.first(bounds_.End(query) - begin);
    CountWork(std::ssize(weights) * (depth_ + width_));
    std::ranges::fill(result, 0.0);
    bool sees_a_key = false;
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      sees_a_key = sees_a_key || Masked(0, query, begin + key) != kHidden;
      weights[key] = Masked(Score(query, begin + key), query, begin + key);
    }
    if (inputs_[kKeys].shape().back() == 0 || (!sees_a_key && op_.without_keys == kZeros)) return;
    if (!Softmax(weights)) {
      if (op_.without_keys != kZeroWeights) {
        std::ranges::fill(result, std::numeric_limits<double>::quiet_NaN());
        return;
      }
      std::ranges::fill(weights, 0.0);
    }
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      for (int64_t column = 0; column < width_; ++column)
        result[column] += weights[key] * *At<Float>(kValues, begin + key, column);
    }
  }

 private:
  struct Matrix {
    const void* data = nullptr;
    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
  };

  // Null for an absent input.
  template <typename T>
  const T* At(int input, int64_t row = 0, int64_t column = 0) const {
    const Matrix& matrix = matrices_[input];
    if (matrix.data == nullptr) return nullptr;
    return static_cast<const T*>(matrix.data) + matrix.offset + row * matrix.row_stride + column * matrix.column_stride;
  }

  Float Score(int64_t query, int64_t key) const {
    double score = 0;
    for (int64_t at = 0; at < depth_; ++at)
      score += double{*At<Float>(kQueries, query, at)} * *At<Float>(kKeys, at, key);
    score *= op_.scale;
    if (inputs_.has(kFactor)) score *= *At<Float>(kFactor);
    return static_cast<Float>(op_.softcap > 0 ? op_.softcap * std::tanh(score / op_.softcap) : score);
  }

  // In the tensors' own type, where a mask of the lowest number swallows the score.
  Float Masked(Float score, int64_t query, int64_t key) const {
    for (int mask = kFirstMask; mask < inputs_.size(); ++mask) {
      if (inputs_[mask].dtype() != DType::kBool) {
        score += *At<Float>(mask, query, key);
      } else if (!*At<bool>(mask, query, key)) {
        score += static_cast<Float>(kHidden);
      }
    }
    return score;
  }

  // Returns false if it is NaN.
  bool Softmax(std::span<double> weights) const {
    const double sink = inputs_.has(kSinks) ? *At<Float>(kSinks) : kHidden;
    double largest = sink;
    for (const double score : weights) largest = std::max(largest, score);
    double total = std::exp(sink - largest);
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    for (double& weight : weights) weight = static_cast<Float>(weight / total);
    return !std::isnan(total);
  }

  const AttentionOp& op_;
  const Inputs& inputs_;
  int64_t depth_;
  int64_t width_;
  std::vector<Matrix> matrices_;  // By input.
  KeyBounds bounds_;
};

template <typename Float>
void AttendAll(const AttentionOp& op, const Inputs& inputs, Tensor& output, Threads& threads) {
  const Shape& shape = output.shape();
  const int64_t queries = shape[shape.size() - 2];
  const int64_t width = shape.back();
  const int64_t keys = inputs[kKeys].shape().back();
  const int64_t cycles = CheckedMultiply(queries * width, keys);
  threads.ParallelFor(output.size() / (queries * width), cycles, [&](int64_t begin, int64_t end, int /*worker*/) {
    std::vector<double> weights = ScratchVector<double>(keys);
    std::vector<double> result = ScratchVector<double>(width);
    for (int64_t index = begin; index < end; ++index) {
      const Head<Float> head(op, inputs, shape, index);
      for (int64_t query = 0; query < queries; ++query) {
        head.Attend(query, weights, result);
        Narrow<double>(result, output, (index * queries + query) * width);
      }
    }
  });
}

}  // namespace

std::vector<TensorType> AttentionOp::Infer(const Inputs& inputs) const {
  const DType dtype = inputs.Typed(kQueries, "the queries", {DType::kFloat32, DType::kFloat64}).dtype();
  inputs.RequireSameType(kQueries, kOffsets);
  const Shape& q = inputs[kQueries].shape();
  const Shape& k = inputs[kKeys].shape();
  const Shape& v = inputs[kValues].shape();
  if (std::min({q.size(), k.size(), v.size()}) < 2 || q.back() != k[k.size() - 2] || k.back() != v[v.size() - 2]) {
    Invalid("the queries {}, keys {} and values {} cannot be multiplied", ToString(q), ToString(k), ToString(v));
  }
  Shape shape = regrouped_heads.empty()
                    ? BroadcastShapes(BroadcastShapes(LeadingAxes(q), LeadingAxes(k)), LeadingAxes(v))
                    : regrouped_heads[kValues];
  for (int input = kFactor; input < inputs.size(); ++input) {
    const bool is_mask = input >= kFirstMask;
    if (!is_mask && !inputs.has(input)) continue;
    if (is_mask) inputs.Typed(input, "a mask", {dtype, DType::kBool});
    if (input == kOffsets || input == kLengths) inputs.Typed(input, "a bound", {DType::kInt64});
    Shape whole = HeadsOf(input, shape);
    whole.insert(whole.end(), {is_mask ? q[q.size() - 2] : 1, is_mask ? k.back() : 1});
    if (!BroadcastsTo(inputs[input].shape(), whole))
      Invalid("{} does not broadcast to {}", ToString(inputs[input].shape()), ToString(whole));
  }
  shape.insert(shape.end(), {q[q.size() - 2], v.back()});
  return {{dtype, shape}};
}

void AttentionOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const auto attend = outputs[0].dtype() == DType::kFloat32 ? AttendAll<float> : AttendAll<double>;
  attend(*this, inputs, outputs[0], context.threads());
}

KeyBounds AttentionOp::BoundsOf(const int64_t* head_offset, const int64_t* head_length, int64_t keys) const {
  // Both come from data, and so may be anything.
  const int64_t position = offset + (head_offset == nullptr ? 0 : std::clamp(*head_offset, -kOpen / 2, kOpen / 2));
  return {position - left_window, position + right_window + 1,
          head_length == nullptr ? keys : std::clamp<int64_t>(*head_length, 0, keys)};
}

}  // namespace ortlite
