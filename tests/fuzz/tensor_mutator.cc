#include "tests/fuzz/tensor_mutator.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "ortlite/error.h"

namespace ortlite::fuzz {
namespace {

constexpr int64_t kMostBytes = 48 << 10;
constexpr int kLastType = 26;
constexpr TypeSet kRealTypes = kNumericTypes | kBoolType | kTinyFloatTypes | kTinyIntegerTypes;

std::optional<DType> TypeOf(int code) {
  return code >= 1 && code <= kLastType ? std::optional(static_cast<DType>(code)) : std::nullopt;
}

std::optional<int64_t> CountOf(DType dtype, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return std::nullopt;
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size > 8 * kMostBytes || ByteCount(dtype, count *= size) > kMostBytes) return std::nullopt;
  }
  return count;
}

Shape ShapeOf(const proto::TensorProto& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }

// The elements of a well-formed tensor of real numbers, as a list.
std::optional<Tensor> Numbers(const proto::TensorProto& tensor) {
  const std::optional<DType> dtype = TypeOf(tensor.data_type());
  const std::optional<int64_t> count = dtype ? CountOf(*dtype, ShapeOf(tensor)) : std::nullopt;
  if (!count || *count == 0 || !kRealTypes.Has(*dtype) || ByteCount(*dtype, *count) != std::ssize(tensor.raw_data())) {
    return std::nullopt;
  }
  Tensor numbers = UninitializedTensor(*dtype, {*count});
  std::memcpy(numbers.data(), tensor.raw_data().data(), numbers.byte_size());
  return numbers;
}

void Store(const Tensor& numbers, proto::TensorProto& tensor) {
  tensor.set_data_type(static_cast<int>(numbers.dtype()));
  tensor.set_raw_data(static_cast<const char*>(numbers.data()), numbers.byte_size());
}

}  // namespace

void Reshape(proto::TensorProto& tensor, const std::vector<int64_t>& shape) {
  const std::optional<DType> dtype = TypeOf(tensor.data_type());
  const std::optional<int64_t> count = dtype ? CountOf(*dtype, shape) : std::nullopt;
  if (!count) return;
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  if (*dtype == DType::kString) {
    tensor.clear_raw_data();
    while (tensor.string_data_size() < *count) tensor.add_string_data("1");
    while (tensor.string_data_size() > *count) tensor.mutable_string_data()->RemoveLast();
    return;
  }
  std::string& bytes = *tensor.mutable_raw_data();
  const auto wanted = static_cast<size_t>(ByteCount(*dtype, *count));
  while (!bytes.empty() && bytes.size() < wanted) bytes += bytes;
  bytes.resize(wanted);
  tensor.clear_string_data();
}

void Retype(proto::TensorProto& tensor, int type) {
  const std::optional<Tensor> numbers = Numbers(tensor);
  const std::optional<DType> dtype = TypeOf(type);
  if (numbers && dtype && kRealTypes.Has(*dtype)) {
    Tensor converted(*dtype, numbers->shape());
    Narrow(Widen<double>(*numbers), converted);
    return Store(converted, tensor);
  }
  tensor.set_data_type(type);
  Reshape(tensor, ShapeOf(tensor));
}

void MutateElements(proto::TensorProto& tensor, Dice& dice) {
  if (tensor.string_data_size() > 0) {
    const std::array<std::string, 9> texts = {"",     " a b  a ",   "1e999", "-9223372036854775809", "nan",
                                              "\xff", "İé\xf0\x9f", "+",     std::string(5000, 'x')};
    dice.Among(*tensor.mutable_string_data()) = dice.Among(texts);
    return;
  }
  std::optional<Tensor> numbers = Numbers(tensor);
  if (!numbers) return;
  const bool all = dice.OneIn(5);
  const int64_t first = all ? 0 : dice.Below(numbers->size());
  const size_t count = all ? numbers->size() : 1;
  if (kIntegerTypes.Has(numbers->dtype())) {
    Narrow<int64_t>(std::vector<int64_t>(count, dice.Integer(Widen<int64_t>(*numbers)[first])), *numbers, first);
  } else {
    Narrow<float>(std::vector<float>(count, dice.Real()), *numbers, first);
  }
  Store(*numbers, tensor);
}

void MutateStorage(proto::TensorProto& tensor, Dice& dice) {
  const auto add = [&](const std::string& key, const std::string& value) {
    proto::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  const int kind = dice.Below(4);
  if (kind == 0) {
    tensor.add_dims(dice.Integer(1));
  } else if (kind == 1) {
    tensor.set_data_type(dice.Below(kLastType + 4) - 1);
  } else {
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    add("location", "data");
    if (dice.OneIn(2)) add(dice.OneIn(2) ? "offset" : "length", std::to_string(dice.Integer(0)));
  }
}

int AnyType(Dice& dice) {
  static constexpr std::array kUsual = {1, 1, 6, 7, 9, 10, 11, 16, 2, 3};
  return dice.OneIn(2) ? dice.Among(kUsual) : 1 + dice.Below(kLastType);
}

proto::TensorProto IntegerList(const std::string& name, const std::vector<int64_t>& values) {
  proto::TensorProto tensor;
  tensor.set_name(name);
  tensor.add_dims(std::ssize(values));
  Store(IntsTensor(values), tensor);
  return tensor;
}

}  // namespace ortlite::fuzz
