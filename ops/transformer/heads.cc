#include "ops/transformer/heads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "ops/transformer/attention_parts.h"

namespace ortlite {
namespace {

void ValidateHeads(const Wire& query, const Wire& key, const Wire& value) {
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  const Shape& v = value.shape();
  if (q[0] != k[0] || q[3] != k[3] || !std::equal(k.begin(), k.end() - 1, v.begin())) {
    Invalid("the query {}, key {} and value {}, each as [batch,heads,length,size], do not fit together", ToString(q),
            ToString(k), ToString(v));
  }
  if (k[1] == 0 || q[1] % k[1] != 0) Invalid("{} query heads cannot share {} key heads evenly", q[1], k[1]);
}

void ValidatePast(const Wire& past, const Wire& fresh, int64_t length, std::string_view what) {
  const Shape& shape = fresh.shape();
  if (past.shape() != Shape{shape[0], shape[1], length, shape[3]}) {
    Invalid("{} must have the shape [{},{},past length,{}], not {}", what, shape[0], shape[1], shape[3],
            ToString(past.shape()));
  }
  if (past.dtype() != fresh.dtype()) Invalid("{} is {}, but must be {}", what, Name(past.dtype()), Name(fresh.dtype()));
}

// Shows an array that broadcasts to [batch, heads, rows, columns] as [batch, groups, heads of a group, rows, columns],
// so that a group's keys and values broadcast to its heads.
Wire InGroups(Builder& builder, const Wire& wire, int64_t groups) {
  Shape shape = wire.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  if (shape[1] == 1) groups = 1;
  return builder.Reshape(wire, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
}

// The operator takes all its floats in one type: that of the queries, unless 16 bits would round one of the others.
DType CommonType(const Wire& query, const Wire& value, const AttentionOptions& options) {
  const auto fits = [&](const Wire& wire) {
    return !wire || wire.dtype() == query.dtype() || wire.dtype() == DType::kBool;
  };
  const bool same =
      fits(value) && fits(options.sinks) && std::ranges::all_of(options.masks, fits, &AttentionOptions::Mask::wire);
  return same ? query.dtype() : ScoreType(query.dtype());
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

Wire Positions(Builder& builder, const Shape& shape, int64_t first) {
  Tensor positions(DType::kInt64, shape);
  const std::span<int64_t> values = positions.values<int64_t>();
  CheckedAdd(first, positions.size());
  std::iota(values.begin(), values.end(), first);
  return builder.Constant(std::move(positions));
}

Wire StrictIndices(Builder& builder, const Wire& indices, int64_t size) {
  const Wire negative = builder.Add("Less", {indices, builder.Scalar(indices.dtype(), 0)});
  const Wire beyond = builder.Add("Sub", {indices, builder.Scalar(indices.dtype(), static_cast<double>(size))});
  return builder.Add("Where", {negative, beyond, indices});
}

int64_t AttentionOptions::SetPast(const Wire& keys, const Wire& values, const Wire& key, const Wire& value) {
  if (!keys) return 0;
  const int64_t length = keys.rank() == 4 ? keys.shape()[2] : 0;
  ValidatePast(past_key = keys, key, length, "past_key");
  ValidatePast(past_value = values, value, length, "past_value");
  return length;
}

AttentionOptions::Mask BiasMask(const Wire& bias, std::string_view name) {
  if (!kNumericTypes.Has(bias.dtype())) Invalid("{} must hold numbers, not {}", name, Name(bias.dtype()));
  return {bias, name};
}

Wire FitColumns(Builder& builder, const Wire& wire, int64_t columns) {
  const int64_t missing = columns - wire.shape().back();
  if (missing <= 0) return builder.Slice(wire, -1, 0, columns);
  return builder.Add("Pad", {wire, builder.IntList({0, missing}), Wire(), builder.IntList({-1})});
}

Attended Attend(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                const AttentionOptions& options) {
  ValidateHeads(query, key, value);
  const auto holds_codes = [&](const Wire& wire) { return options.reads_codes && wire.dtype() == DType::kInt8; };
  if (query.dtype() != key.dtype() && !holds_codes(key))
    Invalid("the query is {}, but the key is {}", Name(query.dtype()), Name(key.dtype()));
  const DType dtype = CommonType(query, holds_codes(value) ? query : value, options);
  const Shape& shape = query.shape();
  const int64_t groups = key.shape()[1];
  const bool grouped = groups != shape[1] && groups != 1;
  const auto group = [&](const Wire& wire) { return grouped ? InGroups(builder, wire, groups) : wire; };
  const auto cast = [&](const Wire& wire) { return holds_codes(wire) ? wire : builder.Cast(wire, dtype); };
  const auto ungroup = [&](const Wire& wire, const Wire& like) {
    const Shape joined = {shape[0], like.shape()[1], wire.shape().end()[-2], wire.shape().back()};
    return builder.Cast(builder.Reshape(wire, joined), query.dtype());
  };

  using enum AttentionOp::Input;
  std::vector<Wire> inputs(kFirstMask);
  inputs[kQueries] = group(cast(query));
  inputs[kKeys] = builder.Transpose(group(cast(key)), grouped ? Ints{0, 1, 2, 4, 3} : Ints{0, 1, 3, 2});
  inputs[kValues] = group(cast(value));
  if (options.sinks) inputs[kSinks] = group(cast(builder.Reshape(options.sinks, {-1, 1, 1})));
  if (options.lengths) inputs[kLengths] = group(builder.Reshape(options.lengths, {shape[0], 1, 1, 1}));
  // Fast kernels take no empty operand.
  if (options.past_key && options.past_key.shape()[2] > 0) {
    inputs[kPastKeys] = group(cast(options.past_key));
    inputs[kPastValues] = group(cast(options.past_value));
  }
  inputs[kKeyCount] = options.key_count;
  inputs[kCosines] = options.cosines;
  inputs[kSines] = options.sines;
  if (const Wire& positions = options.positions)
    inputs[kPositions] = group(builder.Reshape(positions, {positions.shape()[0], 1, positions.shape()[1], 1}));
  const AttentionSizes sizes = AttentionOp::SizesOf(TensorInputs(inputs));
  const Shape scores = {shape[0], shape[1], shape[2], sizes.keys};
  for (const auto& [mask, name] : options.masks) {
    if (!BroadcastsTo(mask.shape(), scores))
      Invalid("{} {} does not broadcast to the scores {}", name, ToString(mask.shape()), ToString(scores));
    inputs.push_back(group(mask.dtype() == DType::kBool ? mask : cast(mask)));
  }

  const auto op = std::make_shared<AttentionOp>(options.op);
  op->exact = builder.exact();
  op->scale = options.scale ? *options.scale : 1 / std::sqrt(std::max<int64_t>(shape[3], 1));
  std::vector<Wire> outputs;
  Attended attended{.present_key = key, .present_value = value};
  if (options.shown || BitWidth(options.softmax_dtype) > BitWidth(ScoreType(dtype))) {
    op->Infer(TensorInputs(inputs));  // For its checks.
    const AttentionStages stages = SpellOut(builder, *op, inputs, options.softmax_dtype);
    const std::array by_stage = {stages.scaled, stages.capped, stages.masked, stages.probabilities, stages.visible};
    if (options.shown) attended.scores = ungroup(by_stage[static_cast<size_t>(*options.shown)], query);
    outputs = stages.outputs;
  } else {
    outputs = builder.AddOp(op, inputs);
  }
  attended.output = ungroup(outputs[AttentionOp::kResult], query);
  if (!sizes.cached) return attended;
  attended.present_key = ungroup(outputs[AttentionOp::kPresentKeys], key);
  // Values of a type of their own may have been rounded on their way in.
  attended.present_value = value.dtype() == query.dtype()
                               ? ungroup(outputs[AttentionOp::kPresentValues], key)
                               : builder.Add("Concat", {options.past_value, value}, {{"axis", 2}});
  return attended;
}

Wire Rotate(Builder& builder, const Wire& heads, const Wire& cosines, const Wire& sines, bool interleaved) {
  const int last = heads.rank() - 1;
  const int64_t size = heads.shape().back();
  const int64_t pairs = cosines.shape().back();
  // The two members of each pair get an axis of their own.
  const int axis = interleaved ? -1 : -2;
  const auto with_members = [&](const Wire& wire, int64_t members) {
    Shape shape = wire.shape();
    shape.back() = pairs;
    shape.insert(shape.end() + axis + 1, members);
    return builder.Reshape(wire, shape);
  };
  const Wire leading = builder.Slice(heads, last, 0, 2 * pairs);
  const Wire members = with_members(leading, 2);
  const Wire x = builder.Slice(members, axis, 0, 1);
  const Wire y = builder.Slice(members, axis, 1, 2);
  const Wire cosine = with_members(cosines, 1);
  const Wire sine = with_members(sines, 1);
  const Wire new_x = builder.Add("Sub", {builder.Add("Mul", {x, cosine}), builder.Add("Mul", {y, sine})});
  const Wire new_y = builder.Add("Add", {builder.Add("Mul", {x, sine}), builder.Add("Mul", {y, cosine})});
  Wire rotated = builder.Reshape(builder.Add("Concat", {new_x, new_y}, {{"axis", axis}}), leading.shape());
  if (2 * pairs == size) return rotated;
  return builder.Add("Concat", {rotated, builder.Slice(heads, last, 2 * pairs, size)}, {{"axis", last}});
}

}  // namespace ortlite
