// TfIdfVectorizer: counts the n-grams of a pool in each row of tokens.
#include "ops/text/tfidf.h"

#include <algorithm>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

class TfIdfVectorizerOp final : public NgramCountingOp {
 public:
  explicit TfIdfVectorizerOp(NodeDef& node)
      : shortest_(node.GetInt("min_gram_length")),
        longest_(node.GetInt("max_gram_length")),
        most_skipped_(node.GetInt("max_skip_count")),
        columns_(node.GetInts("ngram_indexes")),
        weights_(node.GetFloats("weights")),
        pool_(RequiredList(node, {"pool_int64s", "pool_strings"}), KeyIndex::Repeats::kFirstCounts) {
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

    std::vector<int64_t> pool(pool_.keys().size());
    pool_.Find(pool_.keys(), 0, pool);
    BuildTrie(pool, node.GetInts("ngram_counts"));
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const bool strings = pool_.keys().dtype() == DType::kString;
    Shape shape = inputs.Typed(0, "X, to match the pool,", strings ? kStringType : kIndexTypes).shape();
    if (shape.size() != 1 && shape.size() != 2)
      Invalid("X must have 1 or 2 axes, but has the shape {}", ToString(shape));
    shape.back() = width_;
    return {{DType::kFloat32, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const Table table = TableOf(inputs[0].shape());
    const auto find = [&](int64_t row, std::span<int64_t> positions) {
      pool_.Find(inputs[0], row * table.columns, positions);
    };
    Count(table, find, outputs[0].values<float>().data(), context.threads());
  }

  const KeyIndex& pool() const override { return pool_; }
  int64_t width() const override { return width_; }

  void Count(Table table, FindTokens find, float* results, Threads& threads) const override {
    threads.ParallelFor(table.rows, 40 * table.columns + width_ / 4, [&](int64_t begin, int64_t end, int) {
      std::vector<int64_t> tokens = ScratchVector<int64_t>(table.columns);
      Counts counts{std::vector<int64_t>(columns_.size())};
      for (int64_t row = begin; row < end; ++row) {
        float* result = results + row * width_;
        std::fill_n(result, width_, 0.0F);
        find(row, tokens);
        CountGrams(tokens, counts);
        for (const int64_t gram : counts.found) {
          const int64_t count = std::exchange(counts.by_gram[gram], 0);
          result[columns_[gram]] += weights_[gram] * static_cast<float>(mode_ == Mode::kIdf ? 1 : count);
        }
        counts.found.clear();
      }
    });
  }

 private:
  enum class Mode : uint8_t { kTf, kIdf, kTfIdf };
  static constexpr int64_t kNone = KeyIndex::kAbsent;

  struct Counts {
    std::vector<int64_t> by_gram;
    std::vector<int64_t> found;  // The n-grams whose count is not 0.
  };

  // starts[n - 1] is where the n-grams begin in the pool.
  void BuildTrie(const std::vector<int64_t>& pool, std::vector<int64_t> starts) {
    starts.push_back(std::ssize(pool));
    first_edges_.assign(pool.size(), kNone);
    std::unordered_map<int64_t, int64_t> edges;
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
          int64_t& edge =
              prefix == 0 ? first_edges_[pool[i]] : edges.try_emplace(EdgeOf(prefix, pool[i]), kNone).first->second;
          if (edge == kNone) {
            edge = std::ssize(grams_);
            grams_.push_back(kNone);
          }
          prefix = edge;
        }
        if (grams_[prefix] != kNone) Invalid("the pool repeats the {}-gram at {}", n, first);
        grams_[prefix] = gram++;
      }
    }
    if (gram > std::ssize(columns_)) Invalid("there are {} ngram_indexes for {} n-grams", columns_.size(), gram);
    Ints keys;
    for (const auto& [edge, prefix] : edges) {
      keys.push_back(edge);
      edge_ends_.push_back(prefix);
    }
    edges_.emplace(IntsTensor(keys), KeyIndex::Repeats::kFirstCounts);
  }

  int64_t EdgeOf(int64_t prefix, int64_t token) const { return prefix * pool_.keys().size() + token; }

  // The prefix that is one token longer, or kNone.
  int64_t Extended(int64_t prefix, int64_t token) const {
    if (token == kNone) return kNone;
    if (prefix == 0) return first_edges_[token];
    const int64_t edge = edges_->Find(EdgeOf(prefix, token));
    return edge == kNone ? kNone : edge_ends_[edge];
  }

  void CountGrams(std::span<const int64_t> tokens, Counts& counts) const {
    const int64_t length = std::ssize(tokens);
    for (int64_t skipped = 0; skipped <= std::min(most_skipped_, length); ++skipped) {
      CountWork(length);
      // Single tokens are the same whatever is skipped.
      const int64_t shortest = skipped == 0 ? shortest_ : std::max<int64_t>(shortest_, 2);
      for (int64_t first = 0; first < length; ++first) {
        if (tokens[first] == kNone) continue;
        CountWork(20 * std::min(longest_, length));
        int64_t prefix = 0;
        for (int64_t n = 1, at = first; n <= longest_ && at < length; ++n, at += skipped + 1) {
          prefix = Extended(prefix, tokens[at]);
          if (prefix == kNone) break;
          const int64_t gram = grams_[prefix];
          if (n >= shortest && gram != kNone && counts.by_gram[gram]++ == 0) counts.found.push_back(gram);
        }
      }
    }
  }

  Mode mode_ = Mode::kTf;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  int64_t width_ = 0;
  std::vector<int64_t> columns_;  // This and the next for each n-gram of the pool.
  std::vector<float> weights_;
  KeyIndex pool_;                         // A token goes by its first position in the pool.
  std::vector<int64_t> first_edges_;      // By token: the prefix that is only that.
  std::optional<KeyIndex> edges_;         // Any other prefix with a next token.
  std::vector<int64_t> edge_ends_;        // By edge: the longer prefix.
  std::vector<int64_t> grams_ = {kNone};  // The n-gram that each prefix spells; prefix 0 is empty.
};

}  // namespace

void RegisterTfIdfVectorizer(Registry& registry) {
  registry.Add({"TfIdfVectorizer", 9, {1, 1}, {1, 1}, kIndexTypes | kStringType, Parse<TfIdfVectorizerOp>});
}

}  // namespace ortlite
