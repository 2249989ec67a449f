// Sequences, maps and optionals, and telling them from tensors.
#include <algorithm>
#include <numeric>
#include <utility>

#include "bindings/onnxruntime/arguments.h"
#include "bindings/onnxruntime/types.h"
#include "bindings/onnxruntime/value.h"
#include "core/tensor/elements.h"

namespace ortlite::onnxruntime {
namespace {

OnnxType KindOf(const OrtValue& value) {
  switch (value.value.kind()) {
    case ValueKind::kTensor:
      return OnnxType::kTensor;
    case ValueKind::kMap:
      return OnnxType::kMap;
    case ValueKind::kNone:
      return value.unlike_maps.empty() ? OnnxType::kUnknown : OnnxType::kSequence;
    default:
      return OnnxType::kSequence;
  }
}

// Clients see a map's entries in the order of its keys.
Tensor InOrderOf(const Tensor& keys, const Tensor& list) {
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto sort_by = [&](auto sorted) {
    std::ranges::sort(order, [&](int64_t a, int64_t b) { return sorted[a] < sorted[b]; });
  };
  if (keys.dtype() == DType::kString) {
    sort_by(keys.values<std::string>());
  } else {
    sort_by(keys.values<int64_t>());
  }
  Tensor result = UninitializedTensor(list.dtype(), list.shape());
  for (int64_t index = 0; index < keys.size(); ++index) CopyElements(list, order[index], result, index);
  return result;
}

Value MapAt(const Value& maps, int64_t index) {
  const Tensor& keys = maps.map_keys();
  Tensor row = UninitializedTensor(maps.dtype(), {keys.size()});
  CopyElements(maps.map_values(), index * keys.size(), row, 0, keys.size());
  return Value::Map(keys, row);
}

// As in onnxruntime, a map has its own elements, while a sequence shares those of its tensors.
Tensor Copied(const OrtValue& part) {
  const Tensor& tensor = part.value.tensor();
  return tensor.device() == Device::kCpu ? tensor.Clone() : tensor;
}

OrtValue MakeMap(std::span<const OrtValue* const> parts) {
  if (parts.size() != 2) Invalid("a map is made of its keys and its values, and not of {} parts", parts.size());
  const Tensor keys = Copied(*parts[0]);
  const Tensor values = Copied(*parts[1]);
  return {Value::Map(keys.Reshaped({keys.size()}), values.Reshaped({values.size()}))};
}

OrtValue MakeMapSequence(std::span<const OrtValue* const> parts) {
  const Value& first = parts[0]->value;
  const Tensor& keys = first.map_keys();
  std::vector<Value> maps;
  for (const OrtValue* part : parts) {
    const Value& map = maps.emplace_back(part->value);
    if (map.kind() != ValueKind::kMap || map.dtype() != first.dtype() || map.map_keys().dtype() != keys.dtype()) {
      Invalid("element {} of the sequence is no map of the first one's types", maps.size() - 1);
    }
  }
  const Tensor sorted = InOrderOf(keys, keys);
  Tensor values = UninitializedTensor(first.dtype(), {std::ssize(maps), keys.size()});
  for (int64_t index = 0; index < std::ssize(maps); ++index) {
    const Tensor& own_keys = maps[index].map_keys();
    if (!Identical(InOrderOf(own_keys, own_keys), sorted)) return {.unlike_maps = maps};
    CopyElements(InOrderOf(own_keys, maps[index].map_values()), 0, values, index * keys.size(), keys.size());
  }
  return {Value::MapSequence(sorted, values)};
}

OrtValue MakeSequence(std::span<const OrtValue* const> parts) {
  if (parts.empty()) Invalid("a sequence takes its type from its first element, so it needs one");
  if (parts[0]->value.kind() == ValueKind::kMap) return MakeMapSequence(parts);
  std::vector<Tensor> tensors;
  tensors.reserve(parts.size());
  for (const OrtValue* part : parts) tensors.push_back(part->value.tensor());
  return {Value(parts[0]->value.dtype(), std::move(tensors)), parts[0]->memory};
}

}  // namespace

const Value& OrtValue::Feedable() const {
  if (!unlike_maps.empty()) Unsupported("the maps of a sequence must have the same keys");
  return value;
}

void CreateValue(const OrtValue* const* parts, size_t count, OnnxType kind, OrtValue*& value) {
  if (kind != OnnxType::kMap && kind != OnnxType::kSequence) Invalid("only a map or a sequence is made of values");
  const std::span given = PointersOf(parts, count, "the values");
  value = new OrtValue(kind == OnnxType::kMap ? MakeMap(given) : MakeSequence(given));
}

void GetValueCount(const OrtValue& value, size_t& count) {
  if (!value.unlike_maps.empty()) {
    count = value.unlike_maps.size();
  } else if (value.value.kind() == ValueKind::kMapSequence) {
    count = value.value.map_values().shape()[0];
  } else {
    count = value.value.kind() == ValueKind::kMap ? 2 : value.value.sequence().size();
  }
}

void GetValue(const OrtValue& value, int index, OrtAllocator& allocator, OrtValue*& part) {
  size_t count = 0;
  GetValueCount(value, count);
  if (index < 0 || static_cast<size_t>(index) >= count)
    Invalid("there is no part {}, but only {} of them", index, count);
  const Value& whole = value.value;
  if (whole.kind() == ValueKind::kSequence) {
    part = NewCopy(whole.sequence()[index], allocator);
  } else if (whole.kind() == ValueKind::kMap) {
    part = NewCopy(InOrderOf(whole.map_keys(), index == 0 ? whole.map_keys() : whole.map_values()), allocator);
  } else {
    part = new OrtValue{value.unlike_maps.empty() ? MapAt(whole, index) : value.unlike_maps[index]};
  }
}

void HasValue(const OrtValue& value, int& answer) { answer = KindOf(value) != OnnxType::kUnknown ? 1 : 0; }
void GetValueType(const OrtValue& value, OnnxType& kind) { kind = KindOf(value); }

void GetTypeInfo(const OrtValue& value, OrtTypeInfo*& type) {
  const OnnxType kind = KindOf(value);
  if (kind == OnnxType::kUnknown) {
    type = new OrtTypeInfo;
  } else if (kind == OnnxType::kTensor) {
    type = new OrtTypeInfo{.kind = kind, .tensor = DescribeTensor(value.value.tensor())};
  } else {
    const bool is_unlike = !value.unlike_maps.empty();
    const Value& sample = is_unlike ? value.unlike_maps[0] : value.value;
    ValueInfo declared{.kind = is_unlike ? ValueKind::kMapSequence : sample.kind(), .dtype = sample.dtype()};
    if (sample.kind() != ValueKind::kSequence) declared.key_dtype = sample.map_keys().dtype();
    type = new OrtTypeInfo(DescribeType(declared));
  }
}

}  // namespace ortlite::onnxruntime
