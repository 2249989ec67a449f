#include "ops/transformer/attention_op.h"

#include <cmath>
#include <tuple>

#include "ops/require_shape.h"

namespace ortlite {
namespace {

using enum AttentionOp::Input;

Shape WithMatrix(Shape heads, int64_t rows, int64_t columns) {
  heads.insert(heads.end(), {rows, columns});
  return heads;
}

void RequireBroadcast(const Inputs& inputs, int input, const Shape& heads, int64_t rows, int64_t columns) {
  if (!inputs.has(input)) return;
  const Shape whole = WithMatrix(heads, rows, columns);
  if (!BroadcastsTo(inputs[input].shape(), whole))
    Invalid("{} does not broadcast to {}", ToString(inputs[input].shape()), ToString(whole));
}

// Kernels fill the cache of each key head once, for the consecutive heads that share it.
void ValidateCache(const Inputs& inputs, const AttentionSizes& sizes, const Shape& key_heads, const Shape& heads) {
  const auto shared = std::ranges::mismatch(key_heads, heads).in1;
  if (key_heads.size() != heads.size() || ElementCount({shared, key_heads.end()}) != 1)
    Invalid("the heads {} cannot share the caches {}", ToString(heads), ToString(key_heads));
  inputs.RequireSameType(kPastKeys, kKeyCount);
  if (inputs.has(kPastKeys) || inputs.has(kPastValues))
    inputs.Typed(kPastValues, "the past", {inputs[kQueries].dtype()});
  RequireShape(inputs, kValues, "the values", WithMatrix(key_heads, sizes.fresh, sizes.width));
  RequireShape(inputs, kPastKeys, "the past keys", WithMatrix(key_heads, sizes.past, sizes.depth));
  RequireShape(inputs, kPastValues, "the past values", WithMatrix(key_heads, sizes.past, sizes.width));
  RequireBroadcast(inputs, kLengths, key_heads, 1, 1);
  RequireBroadcast(inputs, kPositions, key_heads, sizes.queries, 1);
}

void ValidateRotation(const Inputs& inputs, const AttentionSizes& sizes) {
  inputs.Typed(kCosines, "cos_cache", kHalfTypes | TypeSet{inputs[kQueries].dtype()});
  inputs.Typed(kSines, "sin_cache", kHalfTypes | TypeSet{inputs[kQueries].dtype()});
  RequireShape(inputs, kSines, "sin_cache", inputs[kCosines].shape());
  if (inputs.has(kPositions)) inputs.Typed(kPositions, "the positions", {DType::kInt64});
  if (sizes.pairs > sizes.depth / 2)
    Invalid("cos_cache {} does not fit heads of size {}", ToString(inputs[kCosines].shape()), sizes.depth);
  if (!sizes.cached || sizes.fresh != sizes.queries) Invalid("rotation needs a cache, and a new key for each query");
}

}  // namespace

bool AttentionOp::Equals(const Op& other) const {
  const auto settings = [](const AttentionOp& op) {
    return std::tie(op.scale, op.softcap, op.without_keys, op.alignment, op.lengths_less_one, op.interleaved, op.exact,
                    op.left_window, op.right_window, op.regrouped_heads);
  };
  const auto* like = As<AttentionOp>(other);
  return like != nullptr && settings(*like) == settings(*this);
}

AttentionSizes AttentionOp::SizesOf(const Inputs& inputs) {
  const auto rows = [&](int input) { return inputs[input].rank() < 2 ? 1 : inputs[input].shape().end()[-2]; };
  AttentionSizes sizes{.queries = rows(kQueries),
                       .depth = rows(kKeys),
                       .width = inputs[kValues].shape().back(),
                       .fresh = rows(kValues),
                       .past = inputs.has(kPastKeys) ? rows(kPastKeys) : 0,
                       .cached = inputs.has(kPastKeys) || inputs.has(kKeyCount),
                       .counts_on = !inputs.has(kPositions) || rows(kPositions) == 1};
  sizes.keys = inputs.has(kKeyCount) ? inputs.Int(kKeyCount, "the key count") : CheckedAdd(sizes.past, sizes.fresh);
  sizes.capacity = std::max(sizes.keys, sizes.past);
  if (inputs.has(kCosines)) {
    sizes.angles = inputs.Ranked(kCosines, "cos_cache", 2).shape()[0];
    sizes.pairs = inputs[kCosines].shape()[1];
  }
  return sizes;
}

std::vector<TensorType> AttentionOp::Infer(const Inputs& inputs) const {
  const DType dtype =
      inputs.Typed(kQueries, "the queries", kHalfTypes | TypeSet{DType::kFloat32, DType::kFloat64}).dtype();
  const bool cached = inputs.has(kPastKeys) || inputs.has(kKeyCount);
  for (int input = kKeys; input < kLengths; ++input) {
    const bool may_be_codes = input <= kValues && !cached;
    if (inputs.has(input))
      inputs.Typed(input, "an operand", may_be_codes ? TypeSet{dtype, DType::kInt8} : TypeSet{dtype});
  }
  const Shape& q = inputs[kQueries].shape();
  const Shape& k = inputs[kKeys].shape();
  const Shape& v = inputs[kValues].shape();
  if (std::min({q.size(), k.size(), v.size()}) < 2 || q.back() != k[k.size() - 2] || k.back() != v[v.size() - 2]) {
    Invalid("the queries {}, keys {} and values {} cannot be multiplied", ToString(q), ToString(k), ToString(v));
  }
  const AttentionSizes sizes = SizesOf(inputs);
  const Shape heads = regrouped_heads.empty()
                          ? BroadcastShapes(BroadcastShapes(LeadingAxes(q), LeadingAxes(k)), LeadingAxes(v))
                          : regrouped_heads[kValues];
  if (inputs.has(kLengths)) inputs.Typed(kLengths, "the lengths", kIndexTypes);
  for (const int input : {kFactor, kSinks, kLengths}) RequireBroadcast(inputs, input, HeadsOf(input, heads), 1, 1);
  for (int mask = kFirstMask; mask < inputs.size(); ++mask) {
    inputs.Typed(mask, "a mask", {dtype, DType::kBool});
    RequireBroadcast(inputs, mask, HeadsOf(mask, heads), sizes.queries, sizes.keys);
  }
  if (inputs.has(kCosines)) ValidateRotation(inputs, sizes);
  const TensorType result{dtype, WithMatrix(heads, sizes.queries, sizes.width)};
  if (!sizes.cached) return {result};

  const Shape key_heads = LeadingAxes(k);
  ValidateCache(inputs, sizes, key_heads, heads);
  const bool by_length = alignment == Alignment::kLastValid;
  if (by_length ? !inputs.has(kLengths) || sizes.fresh != sizes.queries
                : BoundsOf(sizes.keys, sizes).start + sizes.fresh != sizes.keys)
    Invalid("{} new keys do not fit a past of {} and {} keys in all", sizes.fresh, sizes.past, sizes.keys);
  return {result,
          {dtype, WithMatrix(key_heads, sizes.capacity, sizes.depth)},
          {dtype, WithMatrix(key_heads, sizes.capacity, sizes.width)}};
}

bool AttentionOp::MayScaleLast() const {
  const double size = std::abs(scale);
  return size == 0 || (size >= 0x1p-20 && (softcap <= 0 || std::isnormal(static_cast<float>(size / softcap))));
}

int64_t AttentionOp::LeastLength(const AttentionSizes& sizes) const {
  return sizes.cached && alignment == Alignment::kLastValid ? sizes.fresh : 0;
}

int64_t AttentionOp::MostLength(const AttentionSizes& sizes) const {
  return std::min(sizes.keys, sizes.past + sizes.fresh);
}

int64_t AttentionOp::CheckedLength(int64_t element, const AttentionSizes& sizes) const {
  const int64_t more = lengths_less_one ? 1 : 0;
  if (element >= LeastLength(sizes) - more && element <= MostLength(sizes) - more) return element + more;
  if (!lengths_less_one) Invalid("nonpad_kv_seqlen holds {}, but there are {} keys", element, sizes.keys);
  Invalid("seqlens_k holds {}, which does not fit {} new tokens, a past of {} and total_sequence_length={}", element,
          sizes.fresh, sizes.past, sizes.keys);
}

KeyBounds AttentionOp::BoundsOf(int64_t length, const AttentionSizes& sizes) const {
  int64_t start = 0;
  if (alignment == Alignment::kBehindPast) start = sizes.past;
  if (alignment == Alignment::kLastValid) start = length - sizes.queries;
  return {start, start - left_window, start + right_window + 1, length};
}

}  // namespace ortlite
