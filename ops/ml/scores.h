// From a model's raw scores, [N, classes or targets], to its labels and results.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/builder.h"

namespace ortlite {

// Numbered as in TreeEnsemble's attribute.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

PostTransform ReadPostTransform(const NodeDef& node);

Wire Transformed(Builder& builder, const Wire& scores, PostTransform transform);

// [N,C] or [C] of any type as float32 [N,C].
Wire FloatTable(Builder& builder, const Wire& features);

// Gives a classifier's two outputs: int64 or string labels [N], and float32 scores.
class Classification {
 public:
  // How the one score s of a classifier of two classes becomes two.
  enum class Pair : uint8_t {
    kComplement,  // 1 - s, s
    kOpposite,    // -s, s
    kZeroFirst,   // 0, s
    kZeroSecond,  // s, 0
  };

  Classification() = default;

  // The first class of the highest score wins. If `marks_unvoted`, a class whose score is -0 does not compete.
  static Classification ByHighest(Tensor labels, PostTransform transform, bool marks_unvoted = false);

  // The second label wins if the one score exceeds `threshold`.
  static Classification ByThreshold(Tensor labels, double threshold, Pair pair, PostTransform transform);

  // `intercepts`, if present, has a float32 for each column, which is added first.
  std::vector<Wire> Expand(Builder& builder, const Wire& scores, const Wire& intercepts = {}) const;

 private:
  Classification(OpPointer op, PostTransform transform) : op_(std::move(op)), transform_(transform) {}

  OpPointer op_;
  PostTransform transform_ = PostTransform::kNone;
};

// Sets each of `chosen` to the one of `labels` at position choose(row).
template <typename Choose>
void WriteLabels(const Tensor& labels, Tensor& chosen, const Choose& choose) {
  const auto write = [&](auto from, auto to) {
    for (size_t row = 0; row < to.size(); ++row) to[row] = from[choose(static_cast<int64_t>(row))];
  };
  labels.dtype() == DType::kString ? write(labels.values<std::string>(), chosen.values<std::string>())
                                   : write(labels.values<int64_t>(), chosen.values<int64_t>());
}

}  // namespace ortlite
