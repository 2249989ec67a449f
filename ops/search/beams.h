// Which beams go on, which have ended, and in which rows of the decoder they lie.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/search/decoder.h"
#include "ops/search/options.h"

namespace ortlite::search {

// A sequence that has ended. It lacks the end token.
struct Hypothesis {
  float score = 0;  // Its sum of scores / its length ^ length_penalty.
  Tokens tokens;
  int64_t step = 0;  // The step that ended it, and the row whose scores did.
  int64_t row = 0;
};

// Beam b of an entry has the number entry * beams + b, and they are ordered by falling score. That order says nothing
// of their rows: a beam stays in its parent's row if it can, which spares a copy of its caches.
class Beams {
 public:
  struct Beam {
    float score = 0;  // The sum over its tokens.
    int64_t row = 0;
  };

  // The arguments outlive it.
  Beams(const Options& options, const Request& request, const Decoder& decoder);

  const Beam& operator[](int64_t number) const { return beams_[number]; }
  bool IsDone(int64_t entry) const { return entries_[entry].done; }
  bool AllDone() const;

  // Before each Advance, for each beam of an entry that is not done: its score with each token. Threads may share that.
  void Propose(int64_t number, std::span<const float> scores);

  // Chooses the next beams, and returns what each row of the decoder is to continue with.
  std::span<const Continuation> Advance();

  // The best first. After the step that reaches max_length, or once all are done, there is one for each beam.
  const std::vector<Hypothesis>& HypothesesOf(int64_t entry) const { return entries_[entry].ended; }

 private:
  struct Candidate {
    float score = 0;
    Token token = 0;
    int64_t beam = 0;

    // The better one is less. Of equal scores, that is the first.
    bool operator<(const Candidate& other) const;
  };

  struct Entry {
    std::vector<Hypothesis> ended;
    bool done = false;
  };

  void Choose(int64_t entry, std::vector<Candidate>& chosen);
  void End(int64_t entry, const Candidate& candidate, bool with_token);
  float Penalized(float sum, int64_t length) const;
  void PlaceInRows(int64_t entry, std::span<const Candidate> chosen);

  const Options& options_;
  const Request& request_;
  const Decoder& decoder_;
  int64_t proposed_;  // By each beam.
  int64_t step_ = 0;
  std::vector<Beam> beams_;
  std::vector<Entry> entries_;
  std::vector<Candidate> candidates_;  // [beam][proposed_]
  std::vector<Continuation> continuations_;
};

}  // namespace ortlite::search
