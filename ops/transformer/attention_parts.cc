#include "ops/transformer/attention_parts.h"

#include <cmath>
#include <limits>

#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

using enum AttentionOp::Input;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Wire ScaledScores(Builder& builder, const Wire& queries, const Wire& keys, double scale) {
  const Wire factor = builder.Scalar(queries.dtype(), scale);
  // A small scale comes first, lest the product overflow without it.
  if (std::abs(scale) < 1) return builder.Add("MatMul", {builder.Add("Mul", {queries, factor}), keys});
  return builder.Add("Mul", {builder.Add("MatMul", {queries, keys}), factor});
}

// Absent if there are none.
Wire SumOfMasks(Builder& builder, const std::vector<Wire>& inputs) {
  const DType dtype = inputs[kQueries].dtype();
  Wire sum;
  for (size_t index = kFirstMask; index < inputs.size(); ++index) {
    Wire mask = inputs[index];
    if (mask.dtype() == DType::kBool)
      mask = builder.Add("Where", {mask, builder.Scalar(dtype, 0), builder.Scalar(dtype, kHidden)});
    sum = sum ? builder.Add("Add", {sum, mask}) : mask;
  }
  return sum;
}

// Whether each key lies within the bounds of each query. Absent if all do.
Wire WithinBounds(Builder& builder, const AttentionOp& op, const std::vector<Wire>& inputs, const Shape& scores) {
  const int64_t queries = scores[scores.size() - 2];
  const int64_t keys = scores.back();
  const Wire& offsets = inputs[kOffsets];
  Wire within;
  const auto require = [&](std::string_view comparison, const Wire& bound) {
    const Wire holds = builder.Add(comparison, {Positions(builder, {keys}), bound});
    within = within ? builder.Add("And", {within, holds}) : holds;
  };
  const auto from_queries = [&](int64_t distance) {
    const Wire positions = Positions(builder, {queries, 1}, op.offset + distance);
    return offsets ? builder.Add("Add", {offsets, positions}) : positions;
  };
  if (inputs[kLengths]) require("Less", inputs[kLengths]);
  if (op.left_window < AttentionOp::kOpen) require("GreaterOrEqual", from_queries(-op.left_window));
  if (op.right_window < AttentionOp::kOpen && (offsets || op.offset + op.right_window < keys - 1))
    require("LessOrEqual", from_queries(op.right_window));
  return within;
}

Wire SoftmaxWithSinks(Builder& builder, const Wire& scores, const Wire& sinks) {
  if (!sinks) return builder.Add("Softmax", {scores}, {{"axis", -1}});
  Shape column = scores.shape();
  column.back() = 1;
  const Wire spread = builder.Add("Expand", {builder.Cast(sinks, scores.dtype()), builder.IntList(column)});
  const Wire joined = builder.Add("Concat", {scores, spread}, {{"axis", -1}});
  return builder.Slice(builder.Add("Softmax", {joined}, {{"axis", -1}}), scores.rank() - 1, 0, scores.shape().back());
}

// What a cache holds beyond its valid length may be NaN, which a weight of 0 would not remove.
Wire ValidValues(Builder& builder, const Wire& values, const Wire& lengths) {
  if (!lengths) return values;
  const Wire valid = builder.Add("Less", {Positions(builder, {values.shape()[values.rank() - 2], 1}), lengths});
  return builder.Add("Where", {valid, values, builder.Scalar(values.dtype(), 0)});
}

}  // namespace

AttentionStages SpellOut(Builder& builder, const AttentionOp& op, const std::vector<Wire>& inputs,
                         DType softmax_dtype) {
  const DType dtype = inputs[kQueries].dtype();
  AttentionStages stages;
  stages.capped = stages.scaled = ScaledScores(builder, inputs[kQueries], inputs[kKeys], op.scale);
  if (op.softcap > 0) {
    const Wire cap = builder.Scalar(dtype, op.softcap);
    stages.capped = builder.Add("Mul", {builder.Add("Tanh", {builder.Add("Div", {stages.scaled, cap})}), cap});
  }
  const Wire mask = SumOfMasks(builder, inputs);
  const Wire within = WithinBounds(builder, op, inputs, stages.scaled.shape());
  const auto bounded = [&](const Wire& wire) {
    return within ? builder.Add("Where", {within, wire, builder.Scalar(dtype, kHidden)}) : wire;
  };
  stages.masked = bounded(mask ? builder.Add("Add", {stages.capped, mask}) : stages.capped);
  stages.probabilities =
      builder.Cast(SoftmaxWithSinks(builder, builder.Cast(stages.masked, softmax_dtype), inputs[kSinks]), dtype);
  stages.output =
      builder.Add("MatMul", {stages.probabilities, ValidValues(builder, inputs[kValues], inputs[kLengths])});
  if (op.without_keys == AttentionOp::WithoutKeys::kZeros && (mask || within)) {
    // The masks and bounds alone decide, so that a NaN in the data still shows.
    const Wire added = bounded(mask ? mask : builder.Scalar(dtype, 0));
    const Wire highest = added.rank() == 0 ? added : builder.Add("ReduceMax", {added, builder.IntList({-1})});
    const Wire no_keys = builder.Add("Equal", {highest, builder.Scalar(dtype, kHidden)});
    for (Wire* wire : {&stages.probabilities, &stages.output})
      *wire = builder.Add("Where", {no_keys, builder.Scalar(dtype, 0), *wire});
  }
  return stages;
}

}  // namespace ortlite
