#include "ops/text/token_counts.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/system/allocator.h"
#include "core/system/threads.h"

namespace ortlite {
namespace {

class TokenCountsOp final : public TensorOp {
 public:
  TokenCountsOp(std::shared_ptr<const TokenizingOp> tokenizer, std::shared_ptr<const NgramCountingOp> counter)
      : tokenizer_(std::move(tokenizer)), counter_(std::move(counter)) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    TokenizingOp::CheckShape(inputs[0].shape());
    return {{DType::kFloat32, {inputs[0].shape()[0], counter_->width()}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const std::vector<std::vector<int64_t>> found = FindTokens(inputs[0].values<std::string>(), context.threads());
    size_t most = 0;
    for (const std::vector<int64_t>& positions : found) most = std::max(most, positions.size());
    const auto length = static_cast<int64_t>(tokenizer_->PaddedLength(most));
    const int64_t rows = inputs[0].shape()[0];
    const int64_t texts = inputs[0].size() / rows;  // In a row.
    const int64_t padding = counter_->pool().Find(tokenizer_->padding());
    const auto find = [&](int64_t row, std::span<int64_t> positions) {
      std::ranges::fill(positions, padding);
      for (int64_t text = 0; text < texts && length > 0; ++text)
        std::ranges::copy(found[row * texts + text], positions.begin() + text * length);
    };
    counter_->Count({rows, CheckedMultiply(texts, length)}, find, outputs[0].values<float>().data(), context.threads());
  }

 private:
  // By text, where its tokens stand in the pool.
  std::vector<std::vector<int64_t>> FindTokens(std::span<const std::string> texts, Threads& threads) const {
    int64_t bytes = 0;
    for (const std::string& text : texts) bytes += std::ssize(text) + 4;
    RequireRoom(bytes, sizeof(int64_t) + sizeof(std::string_view));
    std::vector<std::vector<int64_t>> found(texts.size());
    const KeyIndex& pool = counter_->pool();
    const int64_t cycles = 10 * bytes / std::max<int64_t>(std::ssize(texts), 1);
    threads.ParallelFor(std::ssize(texts), cycles, [&](int64_t begin, int64_t end, int) {
      TokenizingOp::Tokens tokens;
      for (int64_t text = begin; text < end; ++text, tokens.clear()) {
        tokenizer_->Tokenize(texts[text], tokens);
        found[text].resize(tokens.size());
        std::ranges::transform(tokens, found[text].begin(), [&](std::string_view token) { return pool.Find(token); });
      }
    });
    return found;
  }

  std::shared_ptr<const TokenizingOp> tokenizer_;
  std::shared_ptr<const NgramCountingOp> counter_;
};

}  // namespace

OpPointer MakeTokenCounts(std::shared_ptr<const TokenizingOp> tokenizer,
                          std::shared_ptr<const NgramCountingOp> counter) {
  return std::make_shared<TokenCountsOp>(std::move(tokenizer), std::move(counter));
}

}  // namespace ortlite
