#include "tools/compare/first_nan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"

namespace ortlite::cli {
namespace {

// Each batch of tensors costs a run up to its last one.
constexpr int64_t kBatchBytes = int64_t{512} << 20;
constexpr int kFirstBatch = 16;

std::string Summary(const Value& value) {
  return value.kind() == ValueKind::kTensor ? SummaryText(value.tensor()) : KindText(value);
}

void AddOperands(const Probe& probe, std::optional<Origin>& origin) {
  if (!origin || !origin->node) return;
  for (const std::string& name : origin->node->inputs) {
    try {
      origin->operands.emplace_back(name, Summary(probe.Fetch({name})[0]));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      origin->operands.emplace_back(name, "a weight that is no longer held in this form");
    }
  }
}

}  // namespace

NonFinite NonFiniteIn(const Value& value) {
  NonFinite found;
  if (!(kFloatTypes | kTinyFloatTypes).Has(value.dtype())) return found;
  for (const Tensor& tensor : ElementTensors(value)) {
    const Range range = RangeOf(tensor);
    const auto is_infinite = [&](int64_t position) {
      return position >= 0 && std::isinf(ExactBlock(tensor, position)[0]);
    };
    found = {found.nan || range.nans > 0, found.infinity || is_infinite(range.least) || is_infinite(range.most)};
  }
  return found;
}

Origins FindOrigins(const Lineage& lineage, const Probe& probe) {
  Origins origins;
  const auto examine = [&](const OutlineNode* node, const std::string& name, const Value& value) {
    if (origins.nan) return;
    const NonFinite found = NonFiniteIn(value);
    if (!found.nan && (!found.infinity || origins.infinity)) return;
    std::optional<Origin>& origin = found.nan ? origins.nan : origins.infinity;
    origin = Origin{std::nullopt, name, Summary(value)};
    if (node != nullptr) origin->node = *node;
  };
  for (const auto& [name, value] : probe.inputs) examine(nullptr, name, value);
  for (int next = 0, count = kFirstBatch; next < lineage.size() && !origins.nan;) {
    std::vector<int> batch(std::min(count, lineage.size() - next));
    std::iota(batch.begin(), batch.end(), next);
    int64_t largest = 1;
    for (const Value& value : probe.Fetch(lineage.Names(batch))) {
      examine(&lineage.producer(next), lineage.name(next), value);
      for (const Tensor& tensor : ElementTensors(value)) largest = std::max(largest, tensor.byte_size());
      ++next;
    }
    count = static_cast<int>(std::clamp<int64_t>(kBatchBytes / largest, 2, int64_t{4} * count));
  }
  AddOperands(probe, origins.nan);
  AddOperands(probe, origins.infinity);
  return origins;
}

}  // namespace ortlite::cli
