// TfIdfVectorizer: counts the n-grams of a pool in each row of tokens.
#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "core/system/interruption.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

class TfIdfVectorizerOp final : public TensorOp {
 public:
  explicit TfIdfVectorizerOp(NodeDef& node)
      : shortest_(node.GetInt("min_gram_length")),
        longest_(node.GetInt("max_gram_length")),
        most_skipped_(node.GetInt("max_skip_count")),
        columns_(node.GetInts("ngram_indexes")),
        weights_(node.GetFloats("weights")) {
    if (!node.Has("mode")) Invalid("the attribute mode is missing");
    mode_ = node.GetChoice("mode", {"TF", "IDF", "TFIDF"}, Mode::kTf);
    if (shortest_ < 1 || longest_ < shortest_ || most_skipped_ < 0) {
      Invalid("min_gram_length={}, max_gram_length={} and max_skip_count={} allow no n-gram", shortest_, longest_,
              most_skipped_);
    }
    for (const int64_t column : columns_) {
      if (column < 0) Invalid("ngram_indexes holds {}", column);
      width_ = std::max(width_, CheckedAdd(column, 1));
    }
    if (!weights_.empty() && weights_.size() != columns_.size()) {
      Invalid("there are {} weights for {} ngram_indexes", weights_.size(), columns_.size());
    }
    if (weights_.empty() || mode_ == Mode::kTf) weights_.assign(columns_.size(), 1);

    std::vector<int64_t> pool = node.GetInts("pool_int64s");
    const std::vector<std::string> words = node.GetStrings("pool_strings");
    if (pool.empty() == words.empty()) Invalid("exactly one of pool_int64s and pool_strings must be given");
    for (const std::string& word : words) pool.push_back(word_ids_.emplace(word, std::ssize(pool)).first->second);
    BuildTrie(pool, node.GetInts("ngram_counts"));
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    Shape shape = inputs.Typed(0, "X, to match the pool,", word_ids_.empty() ? kIndexTypes : kStringType).shape();
    if (shape.size() != 1 && shape.size() != 2)
      Invalid("X must have 1 or 2 axes, but has the shape {}", ToString(shape));
    shape.back() = width_;
    return {{DType::kFloat32, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const std::vector<int64_t> tokens = Tokens(inputs[0]);
    const int64_t length = inputs[0].shape().back();
    FillZero(outputs[0]);
    for (int64_t row = 0; row * length < std::ssize(tokens); ++row) {
      float* result = &outputs[0].values<float>()[row * width_];
      for (const auto& [gram, count] : CountGrams(std::span(tokens).subspan(row * length, length))) {
        result[columns_[gram]] += weights_[gram] * static_cast<float>(mode_ == Mode::kIdf ? 1 : count);
      }
    }
  }

 private:
  enum class Mode : uint8_t { kTf, kIdf, kTfIdf };
  static constexpr int64_t kNone = -1;

  // starts[n - 1] is where the n-grams begin in the pool.
  void BuildTrie(const std::vector<int64_t>& pool, std::vector<int64_t> starts) {
    starts.push_back(std::ssize(pool));
    int64_t gram = 0;
    for (int64_t n = 1; n < std::ssize(starts); ++n) {
      const int64_t begin = starts[n - 1];
      const int64_t end = starts[n];
      if (begin < 0 || end < begin || end > std::ssize(pool) || (end - begin) % n != 0) {
        Invalid("ngram_counts puts the {}-grams at [{}, {}) of a pool of {}", n, begin, end, pool.size());
      }
      for (int64_t first = begin; first < end; first += n) {
        int64_t prefix = 0;
        for (int64_t i = first; i < first + n; ++i) {
          const auto [edge, added] = edges_.emplace(std::pair(prefix, pool[i]), std::ssize(grams_));
          if (added) grams_.push_back(kNone);
          prefix = edge->second;
        }
        if (grams_[prefix] != kNone) Invalid("the pool repeats the {}-gram at {}", n, first);
        grams_[prefix] = gram++;
      }
    }
    if (gram > std::ssize(columns_)) Invalid("there are {} ngram_indexes for {} n-grams", columns_.size(), gram);
  }

  std::vector<int64_t> Tokens(const Tensor& input) const {
    if (word_ids_.empty()) return Widen<int64_t>(input);
    std::vector<int64_t> tokens;
    for (const std::string& word : input.values<std::string>()) {
      const auto found = word_ids_.find(word);
      tokens.push_back(found == word_ids_.end() ? kNone : found->second);
    }
    return tokens;
  }

  std::map<int64_t, int64_t> CountGrams(std::span<const int64_t> tokens) const {
    std::map<int64_t, int64_t> counts;
    const int64_t length = std::ssize(tokens);
    for (int64_t skipped = 0; skipped <= std::min(most_skipped_, length); ++skipped) {
      // Single tokens are the same whatever is skipped.
      const int64_t shortest = skipped == 0 ? shortest_ : std::max<int64_t>(shortest_, 2);
      for (int64_t first = 0; first < length; ++first) {
        CountWork(50 * std::min(longest_, length));
        int64_t prefix = 0;
        for (int64_t n = 1, at = first; n <= longest_ && at < length; ++n, at += skipped + 1) {
          const auto edge = edges_.find({prefix, tokens[at]});
          if (edge == edges_.end()) break;
          prefix = edge->second;
          if (n >= shortest && grams_[prefix] != kNone) ++counts[grams_[prefix]];
        }
      }
    }
    return counts;
  }

  Mode mode_ = Mode::kTf;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  int64_t width_ = 0;
  std::vector<int64_t> columns_;  // This and the next for each n-gram of the pool.
  std::vector<float> weights_;
  std::map<std::string, int64_t> word_ids_;
  std::map<std::pair<int64_t, int64_t>, int64_t> edges_;  // From a prefix and a token to the longer prefix.
  std::vector<int64_t> grams_ = {kNone};                  // The n-gram that each prefix spells; prefix 0 is empty.
};

}  // namespace

void RegisterTfIdfVectorizer(Registry& registry) {
  registry.Add({"TfIdfVectorizer", 9, {1, 1}, {1, 1}, kIndexTypes | kStringType, Parse<TfIdfVectorizerOp>});
}

}  // namespace ortlite
