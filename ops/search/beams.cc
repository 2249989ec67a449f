#include "ops/search/beams.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "ops/search/scanning.h"

namespace ortlite::search {

bool Beams::Candidate::operator<(const Candidate& other) const {
  return score != other.score ? score > other.score : std::tie(beam, token) < std::tie(other.beam, other.token);
}

// Each beam can end in one way only, so twice their number of candidates leaves enough that go on.
Beams::Beams(const Options& options, const Request& request, const Decoder& decoder)
    : options_(options),
      request_(request),
      decoder_(decoder),
      proposed_(std::min(2 * request.beams, decoder.vocabulary())),
      beams_(request.entries() * request.beams),
      entries_(request.entries()),
      candidates_(ScratchVector<Candidate>(CheckedMultiply(std::ssize(beams_), proposed_))),
      continuations_(beams_.size()) {
  // All start with the same prompt. The handicap keeps them from choosing the same token too.
  constexpr float kHandicap = -1e9F;
  for (int64_t number = 0; number < std::ssize(beams_); ++number)
    beams_[number] = {number % request.beams == 0 ? 0 : kHandicap, number / request.beams};
}

bool Beams::AllDone() const { return std::ranges::all_of(entries_, &Entry::done); }

// A heap holds the best so far, with the worst of them on top. Soon hardly any token beats that.
void Beams::Propose(int64_t number, std::span<const float> scores) {
  const std::span<Candidate> best = std::span(candidates_).subspan(number * proposed_, proposed_);
  const auto candidate_of = [&](int64_t token) {
    return Candidate{Rankable(scores, token), static_cast<Token>(token), number};
  };
  for (int64_t token = 0; token < proposed_; ++token) best[token] = candidate_of(token);
  std::make_heap(best.begin(), best.end());
  const auto next_from = [&](int64_t token) { return NextAbove(scores, token, best.front().score); };
  for (int64_t token = next_from(proposed_); token < std::ssize(scores); token = next_from(token + 1)) {
    std::pop_heap(best.begin(), best.end());
    best.back() = candidate_of(token);
    std::push_heap(best.begin(), best.end());
  }
}

std::span<const Continuation> Beams::Advance() {
  std::vector<Candidate> chosen;
  for (int64_t entry = 0; entry < request_.entries(); ++entry) {
    chosen.clear();
    if (!IsDone(entry)) Choose(entry, chosen);
    if (IsDone(entry)) {
      // Its rows still run with the others. They repeat a token that the decoder is known to take.
      chosen.clear();
      for (int64_t number = entry * request_.beams; number < (entry + 1) * request_.beams; ++number)
        chosen.push_back({0, decoder_.TokensOf(beams_[number].row).back(), number});
    } else if (request_.prompt_length() + step_ + 1 == request_.max_length) {
      for (const Candidate& candidate : chosen) End(entry, candidate, true);
    }
    PlaceInRows(entry, chosen);
  }
  ++step_;
  return continuations_;
}

void Beams::Choose(int64_t entry, std::vector<Candidate>& chosen) {
  const int64_t beams = request_.beams;
  const std::span<Candidate> ranked = std::span(candidates_).subspan(entry * beams * proposed_, beams * proposed_);
  std::partial_sort(ranked.begin(), ranked.begin() + 2 * beams, ranked.end());
  for (int64_t rank = 0; std::ssize(chosen) < beams; ++rank) {
    if (ranked[rank].token != options_.end_token) {
      chosen.push_back(ranked[rank]);
    } else if (rank < beams) {
      End(entry, ranked[rank], false);
    }
  }
  const std::vector<Hypothesis>& ended = entries_[entry].ended;
  if (std::ssize(ended) < beams) return;
  const bool may_improve = ended.back().score < Penalized(ranked[0].score, request_.prompt_length() + step_);
  entries_[entry].done = options_.stops_early || !may_improve;
}

float Beams::Penalized(float sum, int64_t length) const {
  return sum / std::pow(static_cast<float>(length), request_.length_penalty);
}

void Beams::End(int64_t entry, const Candidate& candidate, bool with_token) {
  std::vector<Hypothesis>& ended = entries_[entry].ended;
  const int64_t row = beams_[candidate.beam].row;
  const Tokens& tokens = decoder_.TokensOf(row);
  const float score = Penalized(candidate.score, std::ssize(tokens) + (with_token ? 1 : 0));
  CountWork(8 * std::ssize(ended));
  const auto place = std::ranges::find_if(ended, [&](const Hypothesis& other) { return score > other.score; });
  if (place - ended.begin() == request_.beams) return;
  Hypothesis& added = *ended.insert(place, {score, tokens, step_, row});
  if (with_token) added.tokens.push_back(candidate.token);
  if (std::ssize(ended) > request_.beams) ended.pop_back();
}

// Each parent's first child takes over its row, and the other children get the rows of the beams that have none. In the
// first step all rows are new.
void Beams::PlaceInRows(int64_t entry, std::span<const Candidate> chosen) {
  const int64_t first = entry * request_.beams;
  std::vector<Beam> placed(chosen.size());
  std::vector<bool> taken(chosen.size());
  for (size_t index = 0; index < chosen.size(); ++index) {
    const int64_t source = beams_[chosen[index].beam].row;
    const bool stays = step_ > 0 && !taken[source - first];
    if (stays) taken[source - first] = true;
    placed[index] = {chosen[index].score, stays ? source : -1};
  }
  int64_t next_free = 0;
  for (size_t index = 0; index < chosen.size(); ++index) {
    if (placed[index].row < 0) {
      while (taken[next_free]) ++next_free;
      placed[index].row = first + next_free++;
    }
    continuations_[placed[index].row] = {beams_[chosen[index].beam].row, chosen[index].token};
  }
  std::ranges::copy(placed, beams_.begin() + first);
}

}  // namespace ortlite::search
