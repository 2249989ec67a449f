#include "tools/inputs/feed.h"

#include "core/tensor/elements.h"
#include "core/tensor/shape.h"

namespace ortlite::cli {
namespace {

// `run` elements in a row share a channel.
template <typename Level, typename Bits>
void LookUp(const Tensor& piece, const Tensor& table, int64_t run, Tensor& finished) {
  const auto* from = static_cast<const Level*>(piece.data());
  auto* to = static_cast<Bits*>(finished.data());
  const int64_t channels = table.shape()[0];
  const int64_t levels = table.shape()[1];
  for (int64_t first = 0, channel = 0; first < piece.size(); first += run) {
    const Bits* row = static_cast<const Bits*>(table.data()) + channel * levels;
    for (int64_t at = first; at < first + run; ++at) to[at] = row[from[at]];
    if (++channel == channels) channel = 0;
  }
}

template <typename Level>
void LookUpLevels(const Tensor& piece, const Tensor& table, int64_t run, Tensor& finished) {
  switch (BitWidth(table.dtype())) {
    case 8:
      return LookUp<Level, uint8_t>(piece, table, run, finished);
    case 16:
      return LookUp<Level, uint16_t>(piece, table, run, finished);
    case 32:
      return LookUp<Level, uint32_t>(piece, table, run, finished);
    default:
      return LookUp<Level, uint64_t>(piece, table, run, finished);
  }
}

}  // namespace

Tensor Feed::Finished(const Tensor& piece) const {
  if (!is_picture()) return piece;
  Tensor finished = UninitializedTensor(levels.dtype(), piece.shape());
  const int64_t run = channels_last ? 1 : ElementCount(piece.shape(), spatial_axes[0], piece.rank());
  (piece.dtype() == DType::kUint8 ? LookUpLevels<uint8_t> : LookUpLevels<uint16_t>)(piece, levels, run, finished);
  return finished;
}

std::vector<NamedValue> Finished(const std::vector<Feed>& feeds) {
  std::vector<NamedValue> inputs;
  inputs.reserve(feeds.size());
  for (const Feed& feed : feeds) {
    inputs.emplace_back(feed.name, feed.is_picture() ? feed.Finished(feed.value.tensor()) : feed.value);
  }
  return inputs;
}

}  // namespace ortlite::cli
