#include "ortlite/value.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "core/tensor/value_parts.h"

namespace ortlite {
namespace {

template <typename Sorted, typename Key>
void RequireDistinct(std::span<const Key> keys) {
  if (std::ranges::adjacent_find(keys, std::greater_equal()) == keys.end()) return;
  std::vector<Sorted> sorted(keys.begin(), keys.end());
  std::ranges::sort(sorted);
  const auto repeated = std::ranges::adjacent_find(sorted);
  if (repeated != sorted.end()) Invalid("the key {} is in a map twice", Quoted(fmt::format("{}", *repeated)));
}

std::shared_ptr<std::vector<Tensor>> CheckedEntries(Tensor keys, Tensor values, int rank) {
  if (keys.dtype() != DType::kInt64 && keys.dtype() != DType::kString) {
    Invalid("the keys of a map must be int64 or strings, but are {}", Name(keys.dtype()));
  }
  if (keys.rank() != 1 || values.rank() != rank || values.shape().back() != keys.size()) {
    Invalid("keys of shape {} do not fit values of shape {}", ToString(keys.shape()), ToString(values.shape()));
  }
  if (values.device() != Device::kCpu) Invalid("the values of a map must be in host memory");
  if (keys.dtype() == DType::kInt64) {
    RequireDistinct<int64_t>(std::as_const(keys).values<int64_t>());
  } else {
    RequireDistinct<std::string_view>(std::as_const(keys).values<std::string>());
  }
  auto entries = std::make_shared<std::vector<Tensor>>();
  entries->reserve(2);
  entries->push_back(std::move(keys));
  entries->push_back(std::move(values));
  return entries;
}

const std::vector<Tensor>& EntriesOf(ValueKind kind, const std::shared_ptr<std::vector<Tensor>>& entries) {
  if (!HoldsMaps(kind)) Invalid("expected a map, but got {}", KindName(kind));
  if (entries == nullptr) Invalid("the map has been moved from");
  return *entries;
}

}  // namespace

std::string_view KindName(ValueKind kind) {
  switch (kind) {
    case ValueKind::kTensor:
      return "a tensor";
    case ValueKind::kSequence:
      return "a sequence";
    case ValueKind::kMap:
      return "a map";
    case ValueKind::kMapSequence:
      return "a sequence of maps";
    default:
      return "an empty optional";
  }
}

Value::Value(DType dtype, std::vector<Tensor> sequence)
    : kind_(ValueKind::kSequence),
      dtype_(dtype),
      sequence_(std::make_shared<std::vector<Tensor>>(std::move(sequence))) {
  for (const Tensor& element : *sequence_) {
    if (element.dtype() != dtype) Invalid("a sequence of {} cannot hold {}", Name(dtype), Name(element.dtype()));
  }
}

Value Value::Map(Tensor keys, Tensor values) {
  Value map;
  map.kind_ = ValueKind::kMap;
  map.dtype_ = values.dtype();
  map.sequence_ = CheckedEntries(std::move(keys), std::move(values), 1);
  return map;
}

Value Value::MapSequence(Tensor keys, Tensor values) {
  Value maps;
  maps.kind_ = ValueKind::kMapSequence;
  maps.dtype_ = values.dtype();
  maps.sequence_ = CheckedEntries(std::move(keys), std::move(values), 2);
  return maps;
}

const Tensor& Value::tensor() const {
  if (kind_ != ValueKind::kTensor) Invalid("expected a tensor, but got {}", KindName(kind_));
  return tensor_;
}

const std::vector<Tensor>& Value::sequence() const {
  if (kind_ != ValueKind::kSequence) Invalid("expected a sequence, but got {}", KindName(kind_));
  static const std::vector<Tensor> kMovedFrom;
  return sequence_ != nullptr ? *sequence_ : kMovedFrom;
}

const Tensor& Value::map_keys() const { return EntriesOf(kind_, sequence_)[0]; }
const Tensor& Value::map_values() const { return EntriesOf(kind_, sequence_)[1]; }

std::span<const Tensor> TensorsOf(const Value& value) {
  if (value.kind() == ValueKind::kNone) return {};
  if (HoldsMaps(value.kind())) return {&value.map_keys(), 2};  // The values follow them in one list.
  return value.kind() == ValueKind::kTensor ? std::span(&value.tensor(), 1) : std::span(value.sequence());
}

Value ValueOf(ValueKind kind, DType dtype, std::vector<Tensor> tensors) {
  switch (kind) {
    case ValueKind::kTensor:
      return std::move(tensors[0]);
    case ValueKind::kSequence:
      return {dtype, std::move(tensors)};
    case ValueKind::kMap:
      return Value::Map(std::move(tensors[0]), std::move(tensors[1]));
    case ValueKind::kMapSequence:
      return Value::MapSequence(std::move(tensors[0]), std::move(tensors[1]));
    default:
      return {};
  }
}

}  // namespace ortlite
