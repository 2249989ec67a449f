#include "ops/transformer/heads.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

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
// so that MatMul repeats a group's keys and values without a copy.
Wire InGroups(Builder& builder, const Wire& wire, int64_t groups) {
  Shape shape = wire.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  if (shape[1] == 1) groups = 1;
  return builder.Reshape(wire, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
}

Wire SoftmaxWithSinks(Builder& builder, const Wire& scores, const Wire& sinks) {
  if (!sinks) return builder.Add("Softmax", {scores}, {{"axis", -1}});
  Shape column = scores.shape();
  column.back() = 1;
  const Wire joined =
      builder.Add("Concat", {scores, builder.Add("Expand", {sinks, builder.IntList(column)})}, {{"axis", -1}});
  return builder.Slice(builder.Add("Softmax", {joined}, {{"axis", -1}}), scores.rank() - 1, 0, scores.shape().back());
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

AttentionMask::AttentionMask(Builder& builder, const Wire& query, const Wire& key)
    : builder_(builder), dtype_(ScoreType(query)), scores_shape_(query.shape()) {
  scores_shape_[3] = key.shape()[2];
}

void AttentionMask::RequireBroadcast(const Wire& wire, std::string_view what) const {
  if (!BroadcastsTo(wire.shape(), scores_shape_)) {
    Invalid("{} {} does not broadcast to the scores {}", what, ToString(wire.shape()), ToString(scores_shape_));
  }
}

void AttentionMask::AddBias(const Wire& bias, std::string_view what) {
  RequireBroadcast(bias, what);
  const Wire cast = builder_.Cast(bias, dtype_);
  bias_ = bias_ ? builder_.Add("Add", {bias_, cast}) : cast;
}

void AttentionMask::Allow(const Wire& allowed, std::string_view what) {
  RequireBroadcast(allowed, what);
  allowed_ = allowed_ ? builder_.Add("And", {allowed_, allowed}) : allowed;
}

void AttentionMask::AllowCausal(int64_t past) {
  if (past >= scores_shape_[3] - 1) return;
  const Wire queries = Positions(builder_, {scores_shape_[2], 1}, past);
  Allow(builder_.Add("LessOrEqual", {Positions(builder_, {scores_shape_[3]}), queries}), "the causal mask");
}

Wire AttentionMask::Additive() const {
  if (!allowed_) return bias_;
  return builder_.Add("Where", {allowed_, bias_ ? bias_ : builder_.Scalar(dtype_, 0),
                                builder_.Scalar(dtype_, -std::numeric_limits<double>::infinity())});
}

AttentionStages Attend(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                       const AttentionOptions& options) {
  ValidateHeads(query, key, value);
  const DType dtype = ScoreType(query);
  const Shape& shape = query.shape();
  const int64_t groups = key.shape()[1];
  const bool grouped = groups != shape[1] && groups != 1;
  const auto group = [&](const Wire& wire) {
    const Wire cast = builder.Cast(wire, dtype);
    return grouped ? InGroups(builder, cast, groups) : cast;
  };
  const auto ungroup = [&](const Wire& wire) {
    return builder.Cast(builder.Reshape(wire, {shape[0], shape[1], shape[2], wire.shape().back()}), query.dtype());
  };

  const double scale = options.scale ? *options.scale : 1 / std::sqrt(std::max<int64_t>(shape[3], 1));
  const Wire transposed = builder.Transpose(group(key), grouped ? Ints{0, 1, 2, 4, 3} : Ints{0, 1, 3, 2});
  // A small scale comes first, lest the product overflow without it.
  const Wire factor = builder.Scalar(dtype, scale);
  const Wire scaled = std::abs(scale) < 1
                          ? builder.Add("MatMul", {builder.Add("Mul", {group(query), factor}), transposed})
                          : builder.Add("Mul", {builder.Add("MatMul", {group(query), transposed}), factor});
  Wire capped = scaled;
  if (options.softcap > 0) {
    const Wire cap = builder.Scalar(dtype, options.softcap);
    capped = builder.Add("Mul", {builder.Add("Tanh", {builder.Add("Div", {scaled, cap})}), cap});
  }
  const Wire masked = options.mask ? builder.Add("Add", {capped, group(options.mask)}) : capped;

  const bool widen = options.softmax_dtype != DType::kUndefined && BitWidth(options.softmax_dtype) > BitWidth(dtype);
  const Wire sinks = options.sinks ? group(builder.Reshape(options.sinks, {-1, 1, 1})) : Wire();
  Wire probabilities = builder.Cast(
      SoftmaxWithSinks(builder, widen ? builder.Cast(masked, options.softmax_dtype) : masked, sinks), dtype);
  Wire output = builder.Add("MatMul", {probabilities, group(value)});
  if (options.zero_masked_rows && options.mask) {
    // The mask alone decides, so that a NaN in the data still shows.
    const Wire mask = group(options.mask);
    const Wire highest = mask.rank() == 0 ? mask : builder.Add("ReduceMax", {mask, builder.IntList({-1})});
    const Wire no_keys =
        builder.Add("Equal", {highest, builder.Scalar(dtype, -std::numeric_limits<double>::infinity())});
    for (Wire* wire : {&probabilities, &output})
      *wire = builder.Add("Where", {no_keys, builder.Scalar(dtype, 0), *wire});
  }
  return {ungroup(scaled), ungroup(capped), ungroup(masked), ungroup(probabilities), ungroup(output)};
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
