#include "tools/compare.h"

#include <cmath>
#include <vector>

#include "core/error.h"
#include "core/shape.h"
#include "tools/numbers.h"
#include "tools/text.h"

namespace ortlite::cli {
namespace {

struct Mismatches {
  int64_t count = 0;
  int64_t first = 0;

  void Add(int64_t position) {
    if (count++ == 0) first = position;
  }
};

bool IsClose(Exact got, Exact expected, Tolerance tolerance) {
  if (got == expected || (std::isnan(got) && std::isnan(expected))) return true;
  return std::isfinite(expected) &&
         std::abs(got - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

// Complex numbers as pairs of reals.
Tensor PartsOf(const Tensor& tensor) {
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::Borrow(tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64, shape, tensor.data());
}

Mismatches FindMismatches(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  Mismatches mismatches;
  if (got.dtype() == DType::kString) {
    for (int64_t at = 0; at < got.size(); ++at) {
      if (got.values<std::string>()[at] != expected.values<std::string>()[at]) mismatches.Add(at);
    }
    return mismatches;
  }
  if (kWholeTypes.Has(got.dtype())) tolerance = {0, 0};
  for (int64_t first = 0; first < got.size(); first += kBlockSize) {
    const std::vector<Exact> got_block = ExactBlock(got, first);
    const std::vector<Exact> expected_block = ExactBlock(expected, first);
    for (int64_t at = 0; at < std::ssize(got_block); ++at) {
      if (!IsClose(got_block[at], expected_block[at], tolerance)) mismatches.Add(first + at);
    }
  }
  return mismatches;
}

std::optional<std::string> TensorDifference(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  if (TypeOf(got) != TypeOf(expected)) {
    return fmt::format("got {}, expected {}", ToString(TypeOf(got)), ToString(TypeOf(expected)));
  }
  if (kComplexTypes.Has(got.dtype())) return TensorDifference(PartsOf(got), PartsOf(expected), tolerance);
  const auto [count, first] = FindMismatches(got, expected, tolerance);
  if (count == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; at {} got {}, expected {}", count, got.size(),
                     IndexText(got.shape(), first), ElementText(got, first), ElementText(expected, first));
}

std::string KindText(const Value& value) {
  if (value.kind() == ValueKind::kSequence) return fmt::format("a sequence of length {}", value.sequence().size());
  return value.kind() == ValueKind::kTensor ? "a tensor" : "an empty optional";
}

}  // namespace

std::optional<std::string> Difference(const Value& got, const Value& expected, Tolerance tolerance) {
  if (KindText(got) != KindText(expected)) return fmt::format("got {}, expected {}", KindText(got), KindText(expected));
  if (got.kind() == ValueKind::kTensor) return TensorDifference(got.tensor(), expected.tensor(), tolerance);
  if (got.kind() == ValueKind::kNone) return std::nullopt;
  for (size_t index = 0; index < got.sequence().size(); ++index) {
    if (const auto difference = TensorDifference(got.sequence()[index], expected.sequence()[index], tolerance)) {
      return fmt::format("tensor {} of the sequence: {}", index, *difference);
    }
  }
  return std::nullopt;
}

}  // namespace ortlite::cli
