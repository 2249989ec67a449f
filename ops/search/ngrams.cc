// NGramRepeatBlock and BifurcationDetector, which decoding loops written in ONNX use.
#include "ops/search/ngrams.h"

#include <limits>
#include <vector>

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"

namespace ortlite::search {
namespace {

using Ids = std::span<const int64_t>;

class NGramRepeatBlockOp final : public TensorOp {
 public:
  explicit NGramRepeatBlockOp(NodeDef& node) : size_(node.GetInt("ngram_size")) {
    if (size_ <= 0) Invalid("ngram_size must be positive, not {}", size_);
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.Typed(1, "scores", {DType::kFloat32});
    const Shape& tokens = inputs.Ranked(0, "input_ids", 2).shape();
    const Shape& scores = inputs.Ranked(1, "scores", 2).shape();
    if (tokens[0] != scores[0])
      Invalid("input_ids {} and scores {} differ in their batch", ToString(tokens), ToString(scores));
    return {TypeOf(inputs[1])};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const int64_t length = inputs[0].shape()[1];
    const int64_t vocabulary = inputs[1].shape()[1];
    CopyElements(inputs[1], 0, outputs[0], 0, outputs[0].size());
    const std::span<float> scores = outputs[0].values<float>();
    for (int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
      ForEachRepeatingToken(inputs[0].values<int64_t>().subspan(row * length, length), size_, [&](int64_t token) {
        if (token < 0 || token >= vocabulary) Invalid("the token {} is not among the {} scores", token, vocabulary);
        scores[row * vocabulary + token] = -std::numeric_limits<float>::infinity();
      });
    }
  }

 private:
  int64_t size_;
};

// For decoding that guesses a stretch of the source to come next, as a text's correction mostly does. It accepts the
// predictions up to the first that departs from the guess, and finds where in the source the next guess starts.
class BifurcationDetectorOp final : public DynamicOp {
 public:
  explicit BifurcationDetectorOp(NodeDef& node)
      : shortest_(node.GetInt("min_ngram_size", 1)), longest_(node.GetInt("max_ngram_size", 3)) {
    if (shortest_ <= 0 || longest_ < shortest_)
      Invalid("min_ngram_size is {}, but must lie between 1 and max_ngram_size, {}", shortest_, longest_);
  }

  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& /*context*/) const override {
    const Inputs inputs = TensorInputs(values);
    inputs.RequireSameType(0, 4);
    const Ids source = inputs.Ranked(0, "src_tokens", 1).values<int64_t>();
    Ints tokens = Widen<int64_t>(inputs.Ranked(1, "cur_tokens", 1));
    const int64_t guess_start = inputs.Int(2, "prev_suffix_match_idx");
    if (inputs.has(3)) {
      const Ids predicted = inputs.Ranked(3, "pred_tokens", 1).values<int64_t>();
      if (guess_start < 0 || guess_start > std::ssize(source))
        Invalid("prev_suffix_match_idx is {}, but src_tokens has {} tokens", guess_start, source.size());
      const Ids guess = source.subspan(guess_start);
      if (predicted.size() != guess.size() + 1) {
        Invalid("pred_tokens has {} tokens, but needs one more than the {} of src_tokens from prev_suffix_match_idx on",
                predicted.size(), guess.size());
      }
      tokens.insert(tokens.end(), predicted.begin(), std::ranges::mismatch(predicted, guess).in1 + 1);
    }
    return {IntsTensor(tokens), Tensor::From<int64_t>(inputs[2].shape(), {EndOfMatch(source, tokens)})};
  }

 private:
  // Where the last n-gram of `tokens` ends in the source, for the largest n that occurs there, or -1 if it occurs
  // twice.
  int64_t EndOfMatch(Ids source, Ids tokens) const {
    int64_t end = -1;
    for (int64_t size = shortest_; size <= std::min<int64_t>(longest_, std::ssize(tokens)); ++size) {
      const auto find_from = [&](int64_t start) {
        for (; start + size <= std::ssize(source); ++start) {
          CountWork(size);
          if (std::ranges::equal(source.subspan(start, size), tokens.last(size))) return start;
        }
        return int64_t{-1};
      };
      const int64_t start = find_from(0);
      if (start < 0) break;
      end = start + size;
      if (end == std::ssize(source)) break;
      if (find_from(start + 1) >= 0) end = -1;
    }
    return end;
  }

  int64_t shortest_;
  int64_t longest_;
};

}  // namespace
}  // namespace ortlite::search

namespace ortlite {

void RegisterNGrams(Registry& registry) {
  constexpr TypeSet kIds = {DType::kInt64};
  registry.Add({"NGramRepeatBlock", 1, {2, 2}, {}, kIds, Parse<search::NGramRepeatBlockOp>, kMicrosoftDomain});
  registry.Add(
      {"BifurcationDetector", 1, {3, 4}, {2, 2}, kIds, Parse<search::BifurcationDetectorOp>, kMicrosoftDomain});
}

}  // namespace ortlite
