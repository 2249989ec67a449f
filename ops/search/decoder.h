// Runs a search's subgraphs, and keeps each row's tokens and caches. The caches stay where the subgraphs leave them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/control/in_place_context.h"
#include "ops/search/options.h"

namespace ortlite::search {

// A row's next token, and the row whose sequence it follows.
struct Continuation {
  int64_t source = 0;
  Token token = 0;
};

class Decoder {
 public:
  // Reads the sources and the prompts, with one row for each entry. The arguments outlive it.
  Decoder(const Options& options, const Request& request, InPlaceContext& context);

  // Takes one for each row, and reads those tokens. The first call gives each entry its beams' rows. In later ones, a
  // row that is another's source must be its own too, so only the rows of beams that died are overwritten.
  void Continue(std::span<const Continuation> continuations);

  int64_t rows() const { return std::ssize(tokens_); }
  int64_t vocabulary() const { return scores_.shape()[1]; }
  const Tokens& TokensOf(int64_t row) const { return tokens_[row]; }
  std::span<const float> ScoresOf(int64_t row) const;

  // By layer, from the last run. The encoder gives none.
  const std::vector<Tensor>& cross_scores() const { return cross_scores_; }

 private:
  int64_t length() const { return std::ssize(tokens_[0]); }
  int64_t EntryOf(int64_t row) const { return row / (rows() / request_.entries()); }
  int row_axis() const { return options_.encoder ? 0 : 1; }  // Of a self cache.
  bool has_buffers() const { return options_.decoder.Takes(Feed::kPastLength); }

  void Encode(const EncoderSignature& encoder);
  void MakeEmptyCaches(const DecoderSignature& decoder);
  void Decode(const DecoderSignature& decoder, int64_t end);
  Tensor Fed(Feed feed, int64_t begin, int64_t end) const;
  void TakeScores(const Value& scores);
  const Tensor& CheckedCache(const SubgraphInfo& graph, const std::vector<Value>& results, int output, int axis) const;

  void GrowBeams();
  void CopyRow(int64_t from, int64_t to);
  void OwnCaches();

  const Options& options_;
  const Request& request_;
  InPlaceContext& context_;
  std::vector<Tokens> tokens_;  // By row.
  int64_t cached_ = 0;          // How many of each row's tokens the caches hold.
  Tensor positions_;            // [entries, prompt length + 1]: the last is that of the first new token.
  Tensor source_;
  Tensor source_mask_;
  Tensor hidden_states_;
  std::vector<Tensor> self_caches_;
  std::vector<Tensor> cross_caches_;
  std::vector<Tensor> cross_scores_;
  Tensor scores_;  // [rows, vocabulary] on the host.
};

}  // namespace ortlite::search
