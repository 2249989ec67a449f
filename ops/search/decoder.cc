#include "ops/search/decoder.h"

#include <algorithm>
#include <utility>

#include "core/function_ref.h"
#include "core/tensor/elements.h"

namespace ortlite::search {
namespace {

Tensor Int32Matrix(int64_t rows, int64_t columns, FunctionRef<int64_t(int64_t row, int64_t column)> element) {
  Tensor matrix = UninitializedTensor(DType::kInt32, {rows, columns});
  int32_t* next = matrix.values<int32_t>().data();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) *next++ = static_cast<int32_t>(element(row, column));
  }
  return matrix;
}

int32_t At(const Tensor& matrix, int64_t row, int64_t column) {
  return matrix.values<int32_t>()[row * matrix.shape()[1] + column];
}

// A pad token stands at 0 and takes no position, whatever the mask says.
Tensor PositionsOf(const Tensor& prompts, Token pad) {
  const int64_t length = prompts.shape()[1];
  int64_t next = 0;
  return Int32Matrix(prompts.shape()[0], length + 1, [&](int64_t entry, int64_t column) -> int64_t {
    if (column == length) return std::exchange(next, 0);
    return At(prompts, entry, column) == pad ? 0 : next++;
  });
}

// A copy in which each slice of `axis` comes so many times in turn.
Tensor Repeated(const Tensor& tensor, int axis, int64_t times, TensorMover& mover) {
  TensorType type = TypeOf(tensor);
  type.shape[axis] = CheckedMultiply(type.shape[axis], times);
  if (tensor.size() == 0) return {type.dtype, type.shape};
  Tensor repeated = mover.Allocate(type, tensor.device());
  const int64_t inner = ElementCount(type.shape, axis + 1, tensor.rank());
  mover.CopyStrided({tensor.size() / inner, times, inner}, tensor, {0, {inner, 0, 1}}, repeated,
                    {0, {times * inner, inner, 1}});
  return repeated;
}

// The tokens of `cache`, and then zeros.
Tensor InBuffer(const Tensor& cache, int64_t capacity, TensorMover& mover) {
  Shape shape = cache.shape();
  if (shape[2] > capacity) Invalid("the encoder's cache {} is longer than max_length, {}", ToString(shape), capacity);
  shape[2] = capacity;
  Tensor buffer(cache.dtype(), shape);
  if (cache.size() == 0) return buffer;
  buffer = mover.MovedTo(buffer, cache.device());
  mover.CopyStrided(cache.shape(), cache, {0, DenseStrides(cache.shape())}, buffer, {0, DenseStrides(shape)});
  return buffer;
}

}  // namespace

Decoder::Decoder(const Options& options, const Request& request, InPlaceContext& context)
    : options_(options), request_(request), context_(context), source_(request.source), source_mask_(request.mask) {
  const std::span<const Token> prompts = request.prompts.values<Token>();
  for (auto prompt = prompts.begin(); prompt != prompts.end(); prompt += request.prompt_length())
    tokens_.emplace_back(prompt, prompt + request.prompt_length());
  if (options.encoder) {
    Encode(*options.encoder);
    return;
  }
  const DecoderSignature& first = options.first_decoder ? *options.first_decoder : options.decoder;
  positions_ = PositionsOf(request.prompts, options.pad_token);
  MakeEmptyCaches(first);
  Decode(first, length());
}

std::span<const float> Decoder::ScoresOf(int64_t row) const {
  return scores_.values<float>().subspan(row * vocabulary(), vocabulary());
}

void Decoder::Encode(const EncoderSignature& encoder) {
  const DecoderSignature& decoder = options_.decoder;
  std::vector<Value> inputs;
  inputs.reserve(encoder.feeds.size());
  for (const Feed feed : encoder.feeds) inputs.emplace_back(Fed(feed, 0, length()));
  const std::vector<Value> results = context_.RunSubgraph(encoder.graph.index, std::move(inputs));
  const int first_cross = static_cast<int>(results.size()) - decoder.cross_caches;
  for (int cache = 0; cache < decoder.cross_caches; ++cache)
    cross_caches_.push_back(CheckedCache(encoder.graph, results, first_cross + cache, 0));
  if (!encoder.reads_prompt) {
    MakeEmptyCaches(decoder);
    while (cached_ < length()) Decode(decoder, decoder.takes_whole_sequence ? length() : cached_ + 1);
    return;
  }
  TakeScores(results[0]);
  if (decoder.Takes(Feed::kHiddenStates)) {
    hidden_states_ = results[1].tensor();
    if (hidden_states_.rank() == 0 || hidden_states_.shape()[0] != rows()) {
      Invalid("the encoder's hidden states have the shape {}, but the batch has {} entries",
              ToString(hidden_states_.shape()), rows());
    }
  }
  for (int cache = 0; cache < decoder.self_caches; ++cache) {
    const Tensor& present = CheckedCache(encoder.graph, results, 2 + cache, 0);
    self_caches_.push_back(has_buffers() ? InBuffer(present, request_.max_length, context_.mover()) : present);
  }
  cached_ = length();
}

void Decoder::MakeEmptyCaches(const DecoderSignature& decoder) {
  for (int cache = 0; cache < decoder.self_caches; ++cache) {
    const TensorType type = CacheType(decoder, cache, rows(), has_buffers() ? request_.max_length : 0,
                                      cross_caches_.empty() ? Tensor() : cross_caches_[cache]);
    self_caches_.emplace_back(type.dtype, type.shape);
  }
}

// Reads the tokens before `end` that are not cached yet.
void Decoder::Decode(const DecoderSignature& decoder, int64_t end) {
  std::vector<Value> targets;
  if (has_buffers()) {
    OwnCaches();
    targets.emplace_back();  // For the scores.
    targets.insert(targets.end(), self_caches_.begin(), self_caches_.end());
  }
  std::vector<Value> inputs;
  inputs.reserve(decoder.feeds.size());
  for (const Feed feed : decoder.feeds) {
    const int cache = static_cast<int>(inputs.size()) - decoder.first_cache;
    if (feed != Feed::kCache) {
      inputs.emplace_back(Fed(feed, decoder.takes_whole_sequence ? 0 : cached_, end));
    } else if (cache < decoder.self_caches) {
      inputs.emplace_back(std::move(self_caches_[cache]));
    } else {
      inputs.emplace_back(cross_caches_[cache - decoder.self_caches]);
    }
  }
  const std::vector<Value> results = context_.RunSubgraphInPlace(decoder.graph.index, std::move(inputs), targets);
  TakeScores(results[0]);
  for (int cache = 0; cache < decoder.self_caches; ++cache) {
    const Tensor& present = self_caches_[cache] = CheckedCache(decoder.graph, results, 1 + cache, row_axis());
    if (has_buffers() && present.shape().end()[-2] != request_.max_length) {
      Invalid("{} takes past_sequence_length, so its presents must have the length max_length, {}, but one has {}",
              decoder.name, request_.max_length, ToString(present.shape()));
    }
  }
  cross_scores_.clear();
  for (const Value& scores : std::span(results).subspan(1 + decoder.self_caches))
    cross_scores_.push_back(scores.tensor());
  cached_ = end;
}

// For a run that reads the tokens [begin, end).
Tensor Decoder::Fed(Feed feed, int64_t begin, int64_t end) const {
  const int64_t prompt_length = request_.prompt_length();
  const int64_t beams = rows() / request_.entries();
  switch (feed) {
    case Feed::kTokens:
      return Int32Matrix(rows(), end - begin,
                         [&](int64_t row, int64_t column) { return tokens_[row][begin + column]; });
    case Feed::kPositions:
      return Int32Matrix(rows(), end - begin, [&](int64_t row, int64_t column) {
        const int64_t known = std::min(begin + column, prompt_length);
        return At(positions_, EntryOf(row), known) + (begin + column - known);
      });
    case Feed::kMask:
      return Int32Matrix(rows(), end, [&](int64_t row, int64_t column) {
        return column < prompt_length ? At(request_.mask, EntryOf(row), column) : 1;
      });
    case Feed::kSource:
      return source_;
    case Feed::kSourceMask:
      return source_mask_;
    case Feed::kHiddenStates:
      return hidden_states_;
    case Feed::kPastLength:
      return Tensor::From<int32_t>({1}, {static_cast<int32_t>(cached_)});
    case Feed::kBeamWidth:
      return Tensor::From<int32_t>({1}, {static_cast<int32_t>(beams)});
    case Feed::kIndirection:
      // CopyRow leaves all of a beam's tokens in its own row, where attention reads them as one run.
      return Int32Matrix(rows(), request_.max_length, [&](int64_t row, int64_t /*column*/) { return row % beams; })
          .Reshaped({request_.entries(), beams, request_.max_length});
    case Feed::kCache:
      break;
  }
  return {};
}

void Decoder::TakeScores(const Value& scores) {
  const Shape& shape = scores.tensor().shape();
  if (shape[0] != rows()) Invalid("a subgraph read {} sequences, but gave logits for {}", rows(), shape[0]);
  if (scores_.rank() > 0 && shape[1] != vocabulary())
    Invalid("a subgraph gave {} logits for a token, but earlier there were {}", shape[1], vocabulary());
  scores_ = context_.OnHost(scores);
}

const Tensor& Decoder::CheckedCache(const SubgraphInfo& graph, const std::vector<Value>& results, int output,
                                    int axis) const {
  const Tensor& cache = results[output].tensor();
  if (!kFloatTypes.Has(cache.dtype()) || cache.rank() != axis + 4 || cache.shape()[axis] != rows() ||
      (axis > 0 && cache.shape()[0] != 2)) {
    Invalid("the output {} of a subgraph is {}, but must be floats [{}{},heads,length,size]",
            Quoted(graph.outputs[output].name), ToString(TypeOf(cache)), axis > 0 ? "2," : "", rows());
  }
  return cache;
}

void Decoder::Continue(std::span<const Continuation> continuations) {
  if (rows() < std::ssize(continuations)) {
    GrowBeams();
  } else {
    for (int64_t row = 0; row < rows(); ++row) {
      if (continuations[row].source != row) CopyRow(continuations[row].source, row);
    }
  }
  for (int64_t row = 0; row < rows(); ++row) tokens_[row].push_back(continuations[row].token);
  Decode(options_.decoder, length());
}

void Decoder::GrowBeams() {
  const auto repeat = [&](Tensor& tensor, int axis) {
    tensor = Repeated(tensor, axis, request_.beams, context_.mover());
  };
  const DecoderSignature& decoder = options_.decoder;
  if (decoder.Takes(Feed::kSource)) repeat(source_, 0);
  if (decoder.Takes(Feed::kSourceMask)) repeat(source_mask_, 0);
  if (decoder.Takes(Feed::kHiddenStates)) repeat(hidden_states_, 0);
  for (Tensor& cache : self_caches_) repeat(cache, row_axis());
  if (!options_.beams_share_cross_caches) {
    for (Tensor& cache : cross_caches_) repeat(cache, 0);
  }
  std::vector<Tokens> grown;
  for (const Tokens& prompt : tokens_) grown.insert(grown.end(), request_.beams, prompt);
  tokens_ = std::move(grown);
}

// A buffer has a place for each token, so there the tokens that both rows start with are in place already.
void Decoder::CopyRow(int64_t from, int64_t to) {
  OwnCaches();
  const int64_t common = std::ranges::mismatch(tokens_[from], tokens_[to]).in1 - tokens_[from].begin();
  const int64_t first = has_buffers() ? common : 0;
  for (Tensor& cache : self_caches_) {
    const Strides strides = DenseStrides(cache.shape());
    Shape part = cache.shape();
    part[row_axis()] = 1;
    if (has_buffers()) part.end()[-2] = cached_ - common;
    if (ElementCount(part) == 0) continue;
    const auto start_of = [&](int64_t row) { return row * strides[row_axis()] + first * strides.end()[-2]; };
    context_.mover().CopyStrided(part, cache, {start_of(from), strides}, cache, {start_of(to), strides});
  }
  tokens_[to] = tokens_[from];
}

// Before they are written to: a subgraph may return a constant, an input, or one tensor twice.
void Decoder::OwnCaches() {
  for (Tensor& cache : self_caches_) {
    if (cache.owner().use_count() != 1) cache = Repeated(cache, 0, 1, context_.mover());
  }
}

}  // namespace ortlite::search
