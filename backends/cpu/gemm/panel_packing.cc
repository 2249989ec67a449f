#include "backends/cpu/gemm/panel_packing.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "backends/cpu/bfloat16/pair_panels.h"
#include "backends/cpu/simd/gemm_streamed.h"
#include "backends/cpu/simd/routines.h"
#include "core/tensor/convert.h"

namespace ortlite {
namespace {

constexpr int64_t kBlockFloats = 64 << 10;  // It and its packed form stay in the second-level cache.
constexpr int64_t kRowsAtOnce = 64;         // Of a panel, transposed within the first-level cache.

void ZeroPadding(float* to, int64_t rows, int64_t pitch, int64_t columns, int64_t width) {
  for (int64_t row = 0; row < rows && columns < width; ++row)
    std::fill_n(to + row * pitch + columns, width - columns, 0.0F);
}

// A matrix keeps its type. A convolution's filters become float32: each serves many pixels, and Winograd transforms it.
DType StorageFor(Isa isa, DType dtype, const Shape& shape, MemoryMode memory) {
  const bool pays = !cpu::StreamedRoutinesFor(isa, dtype).widens_slowly || memory == MemoryMode::kLow;
  return shape.size() == 2 && pays ? dtype : DType::kFloat32;
}

}  // namespace

PanelPacker::PanelPacker(Isa isa, DType dtype, const Shape& shape, int column_axis, MemoryMode memory, bool pairs)
    : simd_(cpu::RoutinesFor(isa)),
      dtype_(dtype),
      storage_(pairs ? DType::kFloat32 : StorageFor(isa, dtype, shape, memory)),
      halves_(storage_ == DType::kFloat32 ? nullptr : &cpu::StreamedRoutinesFor(isa, DType::kBfloat16)),
      pairs_(pairs ? cpu::Bfloat16RoutinesFor(isa) : nullptr),
      format_{column_axis, {}, simd_.panel_columns, simd_.lanes},
      columns_(shape[column_axis]),
      channels_(shape[1 - column_axis]),
      taps_(ElementCount(shape) / columns_ / channels_) {
  for (int axis = 2; axis < std::ssize(shape); ++axis) format_.row_axes.push_back(axis);
  format_.row_axes.push_back(1 - column_axis);
  bytes_ = ByteCount(
      storage_, pairs ? cpu::PackedFloats(simd_, cpu::PairsOf(channels_), columns_) : Panels::Count(shape, format_));
  // As far as they fit, blocks take whole runs of the original, which need few reads.
  const int64_t panel = simd_.panel_columns;
  const int64_t panels = column_axis == 0 ? 1 : std::max<int64_t>(kBlockFloats / taps_ / panel, 1);
  block_columns_ = std::min(panels * panel, columns_);
  const int64_t most_channels = std::max<int64_t>(kBlockFloats / taps_ / block_columns_, 1);
  block_channels_ = CeilDiv(channels_, CeilDiv(channels_, most_channels));
  if (pairs) block_channels_ = RoundUp(block_channels_, 2);
}

int64_t PanelPacker::blocks() const { return CeilDiv(columns_, block_columns_) * CeilDiv(channels_, block_channels_); }

int64_t PanelPacker::scratch_floats() const {
  const int64_t narrow = dtype_ == DType::kFloat32 ? 0 : CeilDiv(BlockFloats() + simd_.lanes, 2);
  return RoundUp(BlockFloats(), simd_.lanes) + std::max(narrow, kRowsAtOnce * simd_.panel_columns);
}

void PanelPacker::Pack(int64_t block, Source source, float* scratch, void* panels) const {
  const int64_t down = CeilDiv(channels_, block_channels_);
  const int64_t column = block / down * block_columns_;
  const int64_t channel = block % down * block_channels_;
  const Block part{column, std::min(block_columns_, columns_ - column), channel,
                   std::min(block_channels_, channels_ - channel)};
  float* spare = scratch + RoundUp(BlockFloats(), simd_.lanes);
  Fetch(part, source, scratch, spare);
  if (pairs_ != nullptr) return PackAsPairs(part, scratch, panels);
  format_.column_axis == 0 ? PackFromColumns(part, scratch, spare, panels) : PackFromChannels(part, scratch, panels);
}

// The block as a dense float32 array, with its axes in the original's order. Elements that keep their 16 bits are only
// moved, so either type travels as bfloat16 does, in the upper half of a float.
void PanelPacker::Fetch(const Block& block, Source source, float* to, float* spare) const {
  const bool by_columns = format_.column_axis == 0;
  const int64_t pitch = (by_columns ? channels_ : columns_) * taps_;
  const int64_t first =
      by_columns ? block.column * pitch + block.channel * taps_ : block.channel * pitch + block.column * taps_;
  const int64_t count = block.columns * block.channels * taps_;
  int64_t run = (by_columns ? block.channels : block.columns) * taps_;
  if (run == pitch) run = count;
  auto* raw = reinterpret_cast<std::byte*>(dtype_ == DType::kFloat32 ? to : spare);
  for (int64_t index = 0; index * run < count; ++index) {
    source(first + index * pitch, run, raw + ByteCount(dtype_, index * run));
  }
  if (halves_ != nullptr) {
    halves_->widen(raw, to, count);
  } else if (dtype_ == DType::kFloat16) {
    simd_.widen_float16(reinterpret_cast<const uint16_t*>(raw), to, count);
  } else if (dtype_ != DType::kFloat32) {
    Widen<float>(Tensor::Borrow(dtype_, {count}, raw), 0, std::span(to, count));
  }
}

void PanelPacker::PackAsPairs(const Block& block, const float* from, void* panels) const {
  const cpu::StridedMatrix matrix = format_.column_axis == 0 ? cpu::StridedMatrix{from, 1, block.channels}
                                                             : cpu::StridedMatrix{from, block.columns, 1};
  const int64_t rows = cpu::PairsOf(channels_);
  cpu::PackPairs(*pairs_, matrix, block.channels, block.columns,
                 {static_cast<float*>(panels) + block.column * rows, rows, block.channel / 2});
}

// One row of a panel, with its padding.
void PanelPacker::PutRow(const float* from, int64_t count, void* panels, int64_t place) const {
  const int64_t width = RoundUp(count, simd_.lanes);
  if (halves_ != nullptr) return halves_->truncate(from, static_cast<uint16_t*>(panels) + place, count);
  float* to = static_cast<float*>(panels) + place;
  std::memcpy(to, from, count * sizeof(float));
  std::fill(to + count, to + width, 0.0F);
}

// From [column][channel][tap], for one panel.
void PanelPacker::PackFromColumns(const Block& block, const float* from, float* spare, void* panels) const {
  const int64_t width = RoundUp(block.columns, simd_.lanes);
  const int64_t rows = block.channels * taps_;
  const int64_t place = block.column * channels_ * taps_ + block.channel * width;
  for (int64_t first = 0, channel = 0, tap = 0; first < rows; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, rows - first);
    simd_.transpose(from + first, rows, spare, width, block.columns, count);
    for (int64_t row = 0; row < count; ++row) {
      PutRow(spare + row * width, block.columns, panels, place + (tap * channels_ + channel) * width);
      if (++tap == taps_) {
        tap = 0;
        ++channel;
      }
    }
  }
}

// From [channel][column][tap].
void PanelPacker::PackFromChannels(const Block& block, const float* from, void* panels) const {
  for (int64_t column = 0; column < block.columns; column += simd_.panel_columns) {
    const int64_t count = std::min(simd_.panel_columns, block.columns - column);
    const int64_t width = RoundUp(count, simd_.lanes);
    for (int64_t channel = 0; channel < block.channels; ++channel) {
      const float* taps = from + (channel * block.columns + column) * taps_;
      const int64_t place = (block.column + column) * channels_ * taps_ + (block.channel + channel) * width;
      if (taps_ == 1) {
        PutRow(taps, count, panels, place);
      } else {
        float* to = static_cast<float*>(panels) + place;
        simd_.transpose(taps, taps_, to, channels_ * width, count, taps_);
        ZeroPadding(to, taps_, channels_ * width, count, width);
      }
    }
  }
}

}  // namespace ortlite
