#include "tools/compare/verdict.h"

#include <limits>
#include <utility>

#include "core/error.h"
#include "core/tensor/dtype.h"

namespace ortlite::cli {
namespace {

// Whether each layer rounds its factors or its results to bfloat16, which has three bits less than float16.
bool RoundsToBfloat16(const ModelOptions& options, DType result) {
  return options.precision == Precision::kBfloat16 ||
         (options.precision == Precision::kAuto && options.device == Device::kCuda && result == DType::kBfloat16);
}

}  // namespace

Tolerance ToleranceFor(const Arguments& arguments, DType dtype) {
  const bool coarse = kHalfTypes.Has(dtype) || RoundsFloat32(arguments.model_options.precision);
  const double share = RoundsToBfloat16(arguments.model_options, dtype) ? 8 * 3e-2 : (coarse ? 3e-2 : 1e-3);
  return {arguments.rtol.value_or(share), arguments.atol.value_or(0), arguments.atol ? 0 : share};
}

Verdict::Verdict(std::string name, const Value& got, const Value& expected, const Arguments& arguments)
    : name(std::move(name)), comparison(Compare(got, expected, ToleranceFor(arguments, got.dtype()))) {}

Verdict::Verdict(std::string name, const Value& got, const Value& expected, double share)
    : name(std::move(name)), comparison(Compare(got, expected, {0, std::numeric_limits<float>::max()})) {
  const std::optional<ErrorStatistics>& errors = comparison.errors;
  if (!comparison.difference && errors && errors->root_mean_square > share * errors->deviation)
    comparison.difference = fmt::format("the rms error exceeds {:.2f} of the standard deviation", share);
}

std::string Verdict::Text(std::string_view indent) const {
  std::string text = fmt::format("{}{}: {}\n", indent, Printable(name), comparison.difference.value_or("agrees"));
  if (const std::optional<ErrorStatistics>& errors = comparison.errors; errors && errors->largest > 0) {
    text +=
        fmt::format("{}  error: largest {:.3g}, mean {:.3g}, rms {:.3g}; the values' standard deviation is {:.3g}\n",
                    indent, errors->largest, errors->mean, errors->root_mean_square, errors->deviation);
  }
  return text;
}

Json Verdict::ToJson() const {
  const auto statistic = [&](double ErrorStatistics::*member) {
    return comparison.errors ? Json(*comparison.errors.*member) : Json();
  };
  return Json::Object({{"name", name},
                       {"agrees", agrees()},
                       {"difference", comparison.difference},
                       {"mismatches", comparison.mismatches},
                       {"max_error", statistic(&ErrorStatistics::largest)},
                       {"mean_error", statistic(&ErrorStatistics::mean)},
                       {"rms_error", statistic(&ErrorStatistics::root_mean_square)},
                       {"standard_deviation", statistic(&ErrorStatistics::deviation)}});
}

}  // namespace ortlite::cli
