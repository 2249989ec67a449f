#include "ops/search/cross_scores.h"

#include <utility>

#include "core/system/allocator.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"

namespace ortlite::search {

void CrossScores::ChooseHeads(int64_t layers, int64_t heads) {
  const Tensor& chosen = request_.cross_heads;
  if (chosen.rank() == 0) {
    RequireRoom(CheckedMultiply(layers, heads), sizeof(heads_[0]));
    for (int64_t index = 0; index < layers * heads; ++index) heads_.emplace_back(index / heads, index % heads);
    return;
  }
  if (chosen.shape()[1] != 2)
    Invalid("cross_qk_layer_head must have the shape [pairs,2], not {}", ToString(chosen.shape()));
  for (int64_t index = 0; index < chosen.size(); index += 2) {
    const int64_t layer = chosen.values<int32_t>()[index];
    const int64_t head = chosen.values<int32_t>()[index + 1];
    if (layer < 0 || layer >= layers || head < 0 || head >= heads) {
      Invalid("cross_qk_layer_head names head {} of layer {}, but the decoder has {} layers of {} heads", head, layer,
              layers, heads);
    }
    heads_.emplace_back(layer, head);
  }
}

void CrossScores::Record(const Decoder& decoder, std::span<const Continuation> continuations) {
  std::vector<Tensor> layers = decoder.cross_scores();
  if (runs_.empty()) layer_shape_ = layers[0].shape();
  const Shape& shape = layer_shape_;
  for (const Tensor& layer : layers) {
    if (!kFloatTypes.Has(layer.dtype()) || layer.shape() != shape || layer.rank() != 4 || layer.size() == 0 ||
        shape[0] != decoder.rows() || shape[2] != 1) {
      Invalid("the decoder gave the cross attention scores {}, but all must be floats of one shape [{},heads,1,frames]",
              ToString(TypeOf(layer)), decoder.rows());
    }
  }
  if (runs_.empty()) ChooseHeads(std::ssize(layers), shape[1]);
  const int64_t frames = shape[3];
  Tensor scores = UninitializedTensor(DType::kFloat32, {decoder.rows(), std::ssize(heads_), frames});
  float* next = scores.values<float>().data();
  for (int64_t row = 0; row < decoder.rows(); ++row) {
    for (const auto& [layer, head] : heads_) {
      layers[layer] = context_.mover().MovedTo(layers[layer], Device::kCpu);
      Widen(layers[layer], (row * shape[1] + head) * frames, std::span(next, frames));
      next += frames;
    }
  }
  runs_.push_back({std::move(scores), {continuations.begin(), continuations.end()}});
}

Tensor CrossScores::Gather(const Beams& beams) const {
  const int64_t heads = runs_.empty() ? request_.cross_heads.size() / 2 : std::ssize(heads_);
  const int64_t runs = std::ssize(runs_);
  const int64_t frames = runs_.empty() ? 0 : layer_shape_[3];
  Tensor gathered(DType::kFloat32, {request_.entries(), request_.returned, heads, runs, frames});
  for (int64_t sequence = 0; sequence < request_.entries() * request_.returned; ++sequence) {
    const Hypothesis& hypothesis = beams.HypothesesOf(sequence / request_.returned)[sequence % request_.returned];
    // Step s chose from what run s - 1 gave. From there the sources lead back through the sequence's ancestors.
    int64_t row = hypothesis.row;
    for (int64_t run = hypothesis.step - 1; run >= 0; --run) {
      CopyStrided({heads, frames}, runs_[run].scores, {row * heads * frames, {frames, 1}}, gathered,
                  {(sequence * heads * runs + run) * frames, {runs * frames, 1}});
      row = runs_[run].continuations[row].source;
    }
  }
  return gathered;
}

}  // namespace ortlite::search
