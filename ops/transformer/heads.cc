#include "ops/transformer/heads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "ops/transformer/attention_parts.h"

namespace ortlite {
namespace {

// Unscaled scores overflow float16, and bfloat16 is too coarse for the scale.
DType ScoreType(const Wire& query) { return kHalfTypes.Has(query.dtype()) ? DType::kFloat32 : query.dtype(); }

void ValidateHeads(const Wire& query, const Wire& key, const Wire& value) {
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  const Shape& v = value.shape();
  if (q[0] != k[0] || q[3] != k[3] || !std::equal(k.begin(), k.end() - 1, v.begin())) {
    Invalid("the query {}, key {} and value {}, each as [batch,heads,length,size], do not fit together", ToString(q),
            ToString(k), ToString(v));
  }
  if (k[1] == 0 || q[1] % k[1] != 0) Invalid("{} query heads cannot share {} key heads evenly", q[1], k[1]);
  if (query.dtype() != key.dtype()) {
    Invalid("the query is {}, but the key is {}", Name(query.dtype()), Name(key.dtype()));
  }
}

// Shows an array that broadcasts to [batch, heads, rows, columns] as [batch, groups, heads of a group, rows, columns],
// so that a group's keys and values broadcast to its heads.
Wire InGroups(Builder& builder, const Wire& wire, int64_t groups) {
  Shape shape = wire.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  if (shape[1] == 1) groups = 1;
  return builder.Reshape(wire, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
}

std::shared_ptr<AttentionOp> OperatorFor(const AttentionOptions& options, int64_t head_size) {
  auto op = std::make_shared<AttentionOp>();
  op->scale = options.scale ? *options.scale : 1 / std::sqrt(std::max<int64_t>(head_size, 1));
  op->softcap = options.softcap;
  if (options.zeros_without_keys) op->without_keys = AttentionOp::WithoutKeys::kZeros;
  op->offset = options.offset;
  op->left_window = std::min(options.left_window, AttentionOp::kOpen);
  op->right_window = std::min(options.right_window, AttentionOp::kOpen);
  return op;
}

}  // namespace

Wire SplitHeads(Builder& builder, const Wire& packed, int64_t heads, std::string_view what) {
  const Shape& shape = packed.shape();
  if (packed.rank() != 3 || heads <= 0 || shape[2] % heads != 0) {
    Invalid("{} has the shape {}, which is not [batch,length,{} heads * size]", what, ToString(shape), heads);
  }
  return builder.Transpose(builder.Reshape(packed, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Wire MergeHeads(Builder& builder, const Wire& heads) {
  const Shape& shape = heads.shape();
  return builder.Reshape(builder.Transpose(heads, {0, 2, 1, 3}),
                         {shape[0], shape[2], CheckedMultiply(shape[1], shape[3])});
}

Wire AppendToPast(Builder& builder, const Wire& past, const Wire& fresh, std::string_view what) {
  if (!past) return fresh;
  const Shape& shape = fresh.shape();
  if (past.rank() != 4 || past.shape() != Shape{shape[0], shape[1], past.shape()[2], shape[3]}) {
    Invalid("{} must have the shape [{},{},length,{}], not {}", what, shape[0], shape[1], shape[3],
            ToString(past.shape()));
  }
  return builder.Add("Concat", {past, fresh}, {{"axis", 2}});
}

Wire Positions(Builder& builder, const Shape& shape, int64_t first) {
  Tensor positions(DType::kInt64, shape);
  const std::span<int64_t> values = positions.values<int64_t>();
  CheckedAdd(first, positions.size());
  std::iota(values.begin(), values.end(), first);
  return builder.Constant(std::move(positions));
}

AttentionOptions::Mask BiasMask(const Wire& bias, std::string_view name) {
  if (!kNumericTypes.Has(bias.dtype())) Invalid("{} must hold numbers, not {}", name, Name(bias.dtype()));
  return {bias, name};
}

Attended Attend(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                const AttentionOptions& options) {
  ValidateHeads(query, key, value);
  const DType dtype = ScoreType(query);
  const Shape& shape = query.shape();
  const Shape scores = {shape[0], shape[1], shape[2], key.shape()[2]};
  const int64_t groups = key.shape()[1];
  const bool grouped = groups != shape[1] && groups != 1;
  const auto group = [&](const Wire& wire, DType type) {
    const Wire cast = builder.Cast(wire, type);
    return grouped ? InGroups(builder, cast, groups) : cast;
  };
  const auto ungroup = [&](const Wire& wire) {
    return builder.Cast(builder.Reshape(wire, {shape[0], shape[1], shape[2], wire.shape().back()}), query.dtype());
  };
  const auto by_sequence = [&](const Wire& wire) {
    return wire ? group(builder.Reshape(wire, {shape[0], 1, 1, 1}), DType::kInt64) : Wire();
  };

  std::vector<Wire> inputs(AttentionOp::kFirstMask);
  inputs[AttentionOp::kQueries] = group(query, dtype);
  inputs[AttentionOp::kKeys] = builder.Transpose(group(key, dtype), grouped ? Ints{0, 1, 2, 4, 3} : Ints{0, 1, 3, 2});
  inputs[AttentionOp::kValues] = group(value, dtype);
  if (options.sinks) inputs[AttentionOp::kSinks] = group(builder.Reshape(options.sinks, {-1, 1, 1}), dtype);
  inputs[AttentionOp::kOffsets] = by_sequence(options.offsets);
  inputs[AttentionOp::kLengths] = by_sequence(options.lengths);
  for (const auto& [mask, name] : options.masks) {
    if (!BroadcastsTo(mask.shape(), scores))
      Invalid("{} {} does not broadcast to the scores {}", name, ToString(mask.shape()), ToString(scores));
    inputs.push_back(group(mask, mask.dtype() == DType::kBool ? DType::kBool : dtype));
  }

  const std::shared_ptr<AttentionOp> op = OperatorFor(options, shape[3]);
  const bool widen = options.softmax_dtype != DType::kUndefined && BitWidth(options.softmax_dtype) > BitWidth(dtype);
  if (!options.shown && !widen) return {ungroup(builder.AddOp(op, inputs)[0]), {}};
  const AttentionStages stages = SpellOut(builder, *op, inputs, widen ? options.softmax_dtype : dtype);
  const std::array by_stage = {stages.scaled, stages.capped, stages.masked, stages.probabilities};
  return {ungroup(stages.output), options.shown ? ungroup(by_stage[static_cast<size_t>(*options.shown)]) : Wire()};
}

Wire Rotate(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, bool interleaved) {
  const Shape& shape = heads.shape();
  const Shape& angles = cosines.shape();
  if (cosines.rank() != 3 || sines.shape() != angles || angles[2] > shape[3] / 2 ||
      !BroadcastsTo({angles[0], angles[1]}, {shape[0], shape[2]})) {
    Invalid("the cosines {} and sines {} do not fit {} sequences of length {} with heads of size {}", ToString(angles),
            ToString(sines.shape()), shape[0], shape[2], shape[3]);
  }
  const int64_t pairs = angles[2];
  // The two members of each pair get an axis of their own.
  const int axis = interleaved ? 4 : 3;
  Shape paired = {shape[0], shape[1], shape[2], pairs, pairs};
  Shape table = {angles[0], 1, angles[1], pairs, pairs};
  paired[axis] = 2;
  table[axis] = 1;
  const Wire members = builder.Reshape(builder.Slice(heads, 3, 0, 2 * pairs), paired);
  const Wire x = builder.Slice(members, axis, 0, 1);
  const Wire y = builder.Slice(members, axis, 1, 2);
  const Wire cosine = builder.Reshape(cosines, table);
  const Wire sine = builder.Reshape(sines, table);
  const Wire new_x = builder.Add("Sub", {builder.Add("Mul", {x, cosine}), builder.Add("Mul", {y, sine})});
  const Wire new_y = builder.Add("Add", {builder.Add("Mul", {x, sine}), builder.Add("Mul", {y, cosine})});
  Wire rotated = builder.Reshape(builder.Add("Concat", {new_x, new_y}, {{"axis", axis}}),
                                 {shape[0], shape[1], shape[2], 2 * pairs});
  if (2 * pairs == shape[3]) return rotated;
  return builder.Add("Concat", {rotated, builder.Slice(heads, 3, 2 * pairs, shape[3])}, {{"axis", 3}});
}

Wire RotateAt(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, const Wire& positions,
              bool interleaved) {
  if (cosines.rank() != 2 || sines.rank() != 2 || positions.rank() != 2) {
    Invalid("cos_cache {}, sin_cache {} and position_ids {} must each have two axes", ToString(cosines.shape()),
            ToString(sines.shape()), ToString(positions.shape()));
  }
  return Rotate(builder, heads, builder.Add("Gather", {cosines, positions}), builder.Add("Gather", {sines, positions}),
                interleaved);
}

}  // namespace ortlite
