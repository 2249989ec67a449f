#include "tools/support/difference.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"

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

// Calls `visit` with each position and its two elements.
template <typename Visit>
void ForEachPair(const Tensor& got, const Tensor& expected, const Visit& visit) {
  for (int64_t first = 0; first < got.size(); first += kBlockSize) {
    const std::vector<Exact> got_block = ExactBlock(got, first);
    const std::vector<Exact> expected_block = ExactBlock(expected, first);
    for (int64_t at = 0; at < std::ssize(got_block); ++at) visit(first + at, got_block[at], expected_block[at]);
  }
}

ErrorStatistics ErrorsOf(const Tensor& got, const Tensor& expected) {
  Exact count = 0;
  Exact origin = 0;  // Sums are taken relative to an element, lest they cancel.
  Exact sum = 0;
  Exact squares = 0;
  Exact largest = 0;
  Exact errors = 0;
  Exact squared_errors = 0;
  ForEachPair(got, expected, [&](int64_t, Exact value, Exact wanted) {
    const Exact error = std::abs(value - wanted);
    if (!std::isfinite(error)) return;
    if (++count == 1) origin = wanted;
    sum += wanted - origin;
    squares += (wanted - origin) * (wanted - origin);
    largest = std::max(largest, error);
    errors += error;
    squared_errors += error * error;
  });
  if (count == 0) return {};
  const Exact variance = std::max<Exact>(0, squares / count - (sum / count) * (sum / count));
  return {static_cast<double>(largest), static_cast<double>(errors / count),
          static_cast<double>(std::sqrt(squared_errors / count)), static_cast<double>(std::sqrt(variance))};
}

Comparison CompareTensors(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  if (TypeOf(got) != TypeOf(expected)) {
    return {fmt::format("got {}, expected {}", ToString(TypeOf(got)), ToString(TypeOf(expected))), got.size()};
  }
  if (kComplexTypes.Has(got.dtype())) return CompareTensors(PartsOf(got), PartsOf(expected), tolerance);
  Comparison comparison;
  Mismatches mismatches;
  if (got.dtype() == DType::kString) {
    for (int64_t at = 0; at < got.size(); ++at) {
      if (got.values<std::string>()[at] != expected.values<std::string>()[at]) mismatches.Add(at);
    }
  } else {
    comparison.errors = ErrorsOf(got, expected);
    if (tolerance.spread > 0) tolerance.absolute += tolerance.spread * comparison.errors->deviation;
    if (kWholeTypes.Has(got.dtype())) tolerance = {0, 0};
    ForEachPair(got, expected, [&](int64_t position, Exact value, Exact wanted) {
      if (!IsClose(value, wanted, tolerance)) mismatches.Add(position);
    });
  }
  const auto [count, first] = mismatches;
  comparison.mismatches = count;
  if (count == 0) return comparison;
  comparison.difference =
      fmt::format("{} of {} elements differ; at {} got {}, expected {}", count, got.size(),
                  IndexText(got.shape(), first), ElementText(got, first), ElementText(expected, first));
  return comparison;
}

Comparison CompareMaps(const Value& got, const Value& expected, Tolerance tolerance) {
  // A sequence without maps has no keys to show.
  if (got.kind() == ValueKind::kMapSequence && got.map_values().shape()[0] == 0) return {};
  const std::optional<Tensor> values = ValuesInOrder(expected, got.map_keys());
  if (values) return CompareTensors(got.map_values(), *values, tolerance);
  const std::vector<std::string> known = KeyTexts(expected.map_keys());
  const std::set<std::string> wanted(known.begin(), known.end());
  for (const std::string& key : KeyTexts(got.map_keys())) {
    if (!wanted.contains(key)) return {fmt::format("got the key {}, which is not expected", Quoted(key))};
  }
  return {fmt::format("got keys of {}, expected {}", ToString(TypeOf(got.map_keys())),
                      ToString(TypeOf(expected.map_keys())))};
}

}  // namespace

Comparison Compare(const Value& got, const Value& expected, Tolerance tolerance) {
  if (KindText(got) != KindText(expected))
    return {fmt::format("got {}, expected {}", KindText(got), KindText(expected))};
  if (got.kind() == ValueKind::kTensor) return CompareTensors(got.tensor(), expected.tensor(), tolerance);
  if (got.kind() == ValueKind::kNone) return {};
  if (HoldsMaps(got.kind())) return CompareMaps(got, expected, tolerance);
  for (size_t index = 0; index < got.sequence().size(); ++index) {
    Comparison comparison = CompareTensors(got.sequence()[index], expected.sequence()[index], tolerance);
    if (!comparison.difference) continue;
    comparison.difference = fmt::format("tensor {} of the sequence: {}", index, *comparison.difference);
    return comparison;
  }
  return {};
}

}  // namespace ortlite::cli
