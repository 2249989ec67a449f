#include "ops/contrib/ragged.h"

#include <algorithm>

#include "core/tensor/convert.h"
#include "ops/contrib/formulas.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

Wire PlacesOf(Builder& builder, const Wire& offsets, int64_t tokens) {
  const Inputs tensors = TensorInputs({offsets});
  tensors.Typed(0, "token_offset", kIndexTypes);
  const int64_t places = tensors.Ranked(0, "token_offset", 2).size();
  if (tokens > places) Invalid("token_offset {} has no room for {} tokens", ToString(offsets.shape()), tokens);
  const Wire used = builder.Slice(builder.Reshape(offsets, {places}), 0, 0, tokens);
  return StrictIndices(builder, builder.Cast(used, DType::kInt64), places);
}

}  // namespace

int64_t SequenceCount(const Inputs& inputs, int input, std::string_view what) {
  inputs.Typed(input, what, kIndexTypes);
  if (inputs.Ranked(input, what, 1).size() == 0) Invalid("{} is empty, but must start with 0", what);
  return inputs[input].size() - 1;
}

std::vector<int64_t> SequenceStarts(const Tensor& starts, int64_t tokens) {
  std::vector<int64_t> values = Widen<int64_t>(starts);
  if (values.front() != 0 || values.back() != tokens || !std::ranges::is_sorted(values))
    Invalid("the cumulative lengths {} must ascend from 0 to the {} tokens", ToString(values), tokens);
  return values;
}

Wire RestorePadding(Builder& builder, const Wire& tokens, const Wire& offsets) {
  const Shape& shape = TensorInputs({tokens}).Ranked(0, "a packed input", 2).shape();
  const Wire places = builder.Reshape(PlacesOf(builder, offsets, shape[0]), {shape[0], 1});
  const Wire zeros = Filled(builder, tokens.dtype(), {offsets.tensor().size(), shape[1]}, 0);
  return builder.Reshape(builder.Add("ScatterND", {zeros, places, tokens}), EndingIn(offsets, 0, {shape[1]}));
}

Wire RemovePadding(Builder& builder, const Wire& padded, const Wire& offsets, int64_t tokens) {
  const Wire rows = builder.Reshape(padded, {offsets.tensor().size(), LastSize(padded)});
  return builder.Add("Gather", {rows, PlacesOf(builder, offsets, tokens)});
}

int64_t CaptureCapacity(const NodeDef& node, int counts) {
  const int64_t capacity = node.GetInt("state_update_capacity", 0);
  if (capacity < 0 || capacity > 8) Invalid("state_update_capacity must lie in [0, 8], not {}", capacity);
  if (capacity > 0 && !node.HasInput(counts)) Invalid("state_update_capacity needs the input capture_count");
  return capacity;
}

void ValidateCaptureCounts(const Inputs& inputs, int counts, int64_t sequences) {
  if (inputs.has(counts)) inputs.Typed(counts, "capture_count", {DType::kInt32});
  RequireShape(inputs, counts, "capture_count", {sequences});
}

int64_t CapturedTokens(const Inputs& inputs, int counts, int64_t sequence, int64_t length, int64_t capacity) {
  if (!inputs.has(counts)) return 0;
  return std::clamp<int64_t>(inputs[counts].values<int32_t>()[sequence], 0, std::min(length, capacity));
}

}  // namespace ortlite
