#include "tests/cuda/cuda_case.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/convert.h"

namespace ortlite::testing {
namespace {

double LargestFinite(const Tensor& tensor) {
  double largest = 0;
  if (!kFloatTypes.Has(tensor.dtype())) return largest;
  for (const double element : Widen<double>(tensor)) {
    if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
  }
  return largest;
}

}  // namespace

Way OnCuda(Precision precision) {
  return {.options = {.device = Device::kCuda, .precision = precision, .fallback = false}, .guarded = false};
}

void ExpectOnCuda(const GraphCase& graph, std::string_view kernel, double tolerance, const GraphCase& expected,
                  Precision precision) {
  const std::vector<Value> want = expected.Run(AllWays()[0]);
  for (const bool fed : {false, true}) {
    // Only the profiled run waits for each step.
    std::vector<StepProfile> steps;
    Way way = OnCuda(precision);
    way.feed_parameters = way.guarded = fed;
    const std::vector<Value> got = graph.Run(way, fed ? nullptr : &steps);
    std::string names;
    for (const StepProfile& step : steps) names += step.kernel + "; ";
    ASSERT_TRUE(fed || names.find(kernel) != std::string::npos) << "no " << kernel << " among " << names;
    ASSERT_EQ(got.size(), want.size());
    for (size_t index = 0; index < want.size(); ++index) {
      ASSERT_EQ(Mismatch(got[index], want[index], tolerance, LargestFinite(want[index].tensor())), "")
          << "output " << index << (fed ? " with fed parameters" : " of " + names);
    }
  }
}

void ExpectOnCuda(std::string_view op_type, const std::vector<Tensor>& inputs, const Attributes& attributes,
                  std::string_view kernel, double tolerance) {
  GraphCase graph;
  std::vector<ValueId> ids;
  std::string types;
  for (const Tensor& input : inputs) {
    ids.push_back(input.dtype() == DType::kUndefined ? kNoValue : graph.Input(input));
    types += " " + ToString(TypeOf(input));
  }
  SCOPED_TRACE(std::string(op_type) + types);
  ExpectOnCuda(graph.Output(graph.Add(op_type, ids, attributes)), kernel, tolerance);
}

std::string ErrorOf(const GraphCase& graph, const Way& way) {
  try {
    graph.Run(way);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace ortlite::testing
