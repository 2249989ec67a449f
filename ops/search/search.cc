// BeamSearch, WhisperBeamSearch, GreedySearch and Sampling: a decoder's whole loop in one node.
#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/control/adapting_op.h"
#include "ops/registry.h"
#include "ops/search/beams.h"
#include "ops/search/cross_scores.h"
#include "ops/search/decoder.h"
#include "ops/search/sampler.h"
#include "ops/search/scanning.h"
#include "ops/search/score_rules.h"
#include "ops/search/subgraphs.h"

namespace ortlite::search {
namespace {

constexpr int64_t kCyclesPerScore = 4;

// Sequences of which none has a token yet.
Tensor Padding(const Options& options, const Shape& shape) {
  Tensor sequences = UninitializedTensor(DType::kInt32, shape);
  std::ranges::fill(sequences.values<Token>(), options.pad_token);
  return sequences;
}

Tensor NoSpeechProbabilities(const Options& options, const Request& request, const Decoder& decoder) {
  std::vector<float> probabilities(request.entries());
  for (int64_t entry = 0; entry < request.entries(); ++entry)
    probabilities[entry] = std::exp(decoder.ScoresOf(entry)[options.whisper.no_speech]);
  Tensor result = UninitializedTensor(request.score_type, {request.entries()});
  Narrow(probabilities, result);
  return result;
}

// The outputs sequences and sequences_scores.
std::vector<Value> BestSequences(const Options& options, const Request& request, const Beams& beams) {
  Tensor sequences = Padding(options, {request.entries(), request.returned, request.max_length});
  Tensor scores = UninitializedTensor(request.score_type, {request.entries(), request.returned});
  for (int64_t index = 0; index < scores.size(); ++index) {
    const Hypothesis& hypothesis = beams.HypothesesOf(index / request.returned)[index % request.returned];
    std::ranges::copy(hypothesis.tokens, sequences.values<Token>().begin() + index * request.max_length);
    Narrow(std::span(&hypothesis.score, 1), scores, index);
  }
  return {std::move(sequences), std::move(scores)};
}

std::vector<Value> SearchWithBeams(const Options& options, const Request& request, InPlaceContext& context) {
  Decoder decoder(options, request, context);
  const int64_t vocabulary = decoder.vocabulary();
  const int64_t steps = request.max_length - request.prompt_length();
  const int64_t count = request.entries() * request.beams;
  const ScoreRules rules(options, request, vocabulary);
  Beams beams(options, request, decoder);
  CrossScores cross_scores(request, context);
  Tensor no_speech = options.gives_no_speech ? NoSpeechProbabilities(options, request, decoder) : Tensor();
  Tensor all_scores(request.score_type,
                    {options.gives_scores ? steps : 0, request.entries(), request.beams, vocabulary});
  Tensor scratch = UninitializedTensor(DType::kFloat32, {context.threads().count(), vocabulary});

  for (int64_t step = 0;; ++step) {
    context.threads().ParallelFor(count, kCyclesPerScore * vocabulary, [&](int64_t begin, int64_t end, int worker) {
      const std::span<float> scores = scratch.values<float>().subspan(worker * vocabulary, vocabulary);
      for (int64_t number = begin; number < end; ++number) {
        if (beams.IsDone(number / request.beams)) continue;
        const Beams::Beam beam = beams[number];
        rules.Apply(number / request.beams, decoder.TokensOf(beam.row), decoder.ScoresOf(beam.row), scores);
        for (float& score : scores) score += beam.score;
        if (options.gives_scores) Narrow<float>(scores, all_scores, (step * count + number) * vocabulary);
        beams.Propose(number, scores);
      }
    });
    const std::span<const Continuation> continuations = beams.Advance();
    if (step + 1 == steps || beams.AllDone()) break;
    decoder.Continue(continuations);
    if (options.gives_cross_scores) cross_scores.Record(decoder, continuations);
  }
  std::vector<Value> outputs = BestSequences(options, request, beams);
  outputs.emplace_back(std::move(all_scores));
  outputs.push_back(options.gives_cross_scores ? Value(cross_scores.Gather(beams)) : Value());
  outputs.push_back(options.gives_no_speech ? Value(std::move(no_speech)) : Value());
  return outputs;
}

// With one row for each entry. The second output holds the scores from which each took its last token.
std::vector<Value> SearchSingly(const Options& options, const Request& request, InPlaceContext& context) {
  Decoder decoder(options, request, context);
  const int64_t vocabulary = decoder.vocabulary();
  const int64_t entries = request.entries();
  const bool samples = options.kind == Kind::kSampling;
  const ScoreRules rules(options, request, vocabulary);
  Tensor sequences = Padding(options, {entries, request.max_length});
  CopyStrided(request.prompts.shape(), request.prompts, {0, {request.prompt_length(), 1}}, sequences,
              {0, {request.max_length, 1}});
  Tensor all_scores = UninitializedTensor(DType::kFloat32, {entries, vocabulary});
  UniformNumbers numbers(request.seed);
  std::vector<double> chances(entries);
  std::vector<Sampler> samplers(context.threads().count(), Sampler(options.sampling));
  std::vector<Continuation> continuations(entries);
  std::vector<uint8_t> ended(entries);

  for (int64_t length = request.prompt_length();; ++length) {
    // An entry that has ended still takes its number, so that it changes nothing for the others.
    for (double& chance : chances) chance = numbers.Next();
    const int64_t cycles = kCyclesPerScore * vocabulary * (samples ? 10 : 1);
    context.threads().ParallelFor(entries, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t entry = begin; entry < end; ++entry) {
        // The row of an entry that has ended repeats a token that the decoder is known to take.
        continuations[entry] = {entry, decoder.TokensOf(entry).back()};
        if (ended[entry] != 0) continue;
        const std::span<float> scores = all_scores.values<float>().subspan(entry * vocabulary, vocabulary);
        rules.Apply(entry, decoder.TokensOf(entry), decoder.ScoresOf(entry), scores);
        const Token token =
            samples ? samplers[worker].Draw(scores, chances[entry]) : static_cast<Token>(BestToken(scores));
        if (token == options.end_token) {
          ended[entry] = 1;
        } else {
          sequences.values<Token>()[entry * request.max_length + length] = continuations[entry].token = token;
        }
      }
    });
    if (length + 1 == request.max_length || std::ranges::count(ended, 0) == 0) break;
    decoder.Continue(continuations);
  }
  return {std::move(sequences), std::move(all_scores)};
}

class SearchOp final : public AdaptingOp {
 public:
  explicit SearchOp(Options options) : options_(std::move(options)) {}

  bool PassesOn(int input) const override { return input == 0 && options_.model == ModelType::kWhisper; }

  Node Adapted(const Node& node) const override {
    Node adapted = node;
    Options options = options_;
    for (int index = 0; index < std::ssize(node.subgraphs); ++index) {
      const auto graph = std::make_shared<Graph>(*node.subgraphs[index]);
      const std::optional<EncoderSignature>& encoder = options.encoder;
      if (!encoder || index != encoder->graph.index || encoder->reads_prompt) AppendNextTokenScores(options, *graph);
      if (encoder && index == options.decoder.graph.index && options.has_beams())
        options.beams_share_cross_caches = ShareCrossCaches(options.decoder, *graph);
      adapted.subgraphs[index] = graph;
    }
    adapted.op = std::make_shared<SearchOp>(std::move(options));
    return adapted;
  }

  std::vector<Value> Run(std::vector<Value>& inputs, FlowContext& context) const override {
    const Request request(options_, TensorInputs(inputs));
    const auto search = options_.has_beams() ? SearchWithBeams : SearchSingly;
    return search(options_, request, static_cast<InPlaceContext&>(context));
  }

 private:
  Options options_;
};

template <Kind kKind>
OpPointer ParseSearch(NodeDef& node) {
  return std::make_shared<SearchOp>(Options(node, kKind));
}

}  // namespace
}  // namespace ortlite::search

namespace ortlite {

void RegisterSearches(Registry& registry) {
  using enum search::Kind;
  using search::ParseSearch;
  constexpr TypeSet kTokens = {DType::kInt32};
  constexpr TypeSet kTokensOrSound = {DType::kInt32, DType::kFloat16, DType::kFloat32};
  registry.Add({"BeamSearch", 1, {5, 12}, {1, 3}, kTokensOrSound, ParseSearch<kBeams>, kMicrosoftDomain});
  registry.Add({"WhisperBeamSearch", 1, {5, 15}, {1, 5}, kTokensOrSound, ParseSearch<kWhisperBeams>, kMicrosoftDomain});
  registry.Add({"GreedySearch", 1, {2, 7}, {}, kTokens, ParseSearch<kGreedy>, kMicrosoftDomain});
  registry.Add({"Sampling", 1, {2, 9}, {1, 2}, kTokens, ParseSearch<kSampling>, kMicrosoftDomain});
}

}  // namespace ortlite
