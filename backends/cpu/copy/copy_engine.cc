#include "backends/cpu/copy/copy_engine.h"

#include <bit>
#include <ranges>
#include <utility>

#include "core/system/allocator.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kBatchBytes = 2048;
constexpr int64_t kLongestStagedRow = 4096;
constexpr int64_t kMostBatchRows = 64;
constexpr int64_t kLongRowPartBytes = 64 << 10;
constexpr int64_t kLargestUnit = 64;

// The units that fill a lane of a vector.
bool IsLaneSize(int64_t bytes) { return bytes <= 8 && std::has_single_bit(static_cast<uint64_t>(bytes)); }

PadAxis Whole(int64_t size) { return {0, 0, size, 0}; }

// Runs of positions whose sources are evenly spaced.
std::vector<RowPiece> PiecesOf(const CopyAxis& axis, PadMode mode) {
  const PadAxis& extent = axis.extent;
  std::vector<RowPiece> pieces;
  for (int64_t position = 0; position < extent.size(); position += pieces.back().units) {
    RequireRoom(std::ssize(pieces), 2 * sizeof(RowPiece));
    if (position == extent.before && extent.kept > 0) {
      pieces.push_back({extent.first * axis.from_stride, axis.from_stride, extent.kept});
      continue;
    }
    const int64_t end = position < extent.before ? extent.before : extent.size();
    const int64_t source = extent.Source(mode, position);
    if (source == kFillIndex) {
      pieces.push_back({kFillOffset, 0, end - position});
      continue;
    }
    const int64_t step = position + 1 < end ? extent.Source(mode, position + 1) - source : 1;
    // No row that memory can hold takes too long to walk.
    RequireRoom(end - position, 1);
    int64_t units = 1;
    while (position + units < end && extent.Source(mode, position + units) == source + units * step) ++units;
    pieces.push_back({source * axis.from_stride, step * axis.from_stride, units});
  }
  return pieces;
}

}  // namespace

CopyEngine::CopyEngine(const Cpu& cpu, std::vector<CopyAxis> axes, PadMode mode, int64_t element_bytes)
    : simd_(cpu.simd), shuffles_(ShuffleRoutinesFor(cpu.isa)), mode_(mode), element_bytes_(element_bytes) {
  Simplify(std::move(axes));
  int64_t dense_bytes = element_bytes;
  for (const auto& axis : std::views::reverse(outer_)) {
    dense_bytes = axis.to_stride == dense_bytes ? dense_bytes * axis.extent.size() : -1;
  }
  // A broadcast reads next to nothing, so the caches have room for twice as much of its output.
  const bool repeats = std::ranges::count(outer_, 0, &CopyAxis::from_stride) > 0;
  streams_ = dense_bytes >= Sink::kStreamingBytes * (repeats ? 2 : 1);
  SplitOffRow();
  if (outer_.empty()) outer_.push_back({Whole(1)});
  for (const CopyAxis& axis : outer_) rows_ *= axis.extent.size();
}

// Sorts the axes as they lie in the output, drops those of size 1, and merges plain neighbours.
void CopyEngine::Simplify(std::vector<CopyAxis> axes) {
  std::stable_sort(axes.begin(), axes.end(),
                   [](const CopyAxis& a, const CopyAxis& b) { return a.to_stride > b.to_stride; });
  for (CopyAxis axis : axes) {
    axis.from_stride *= element_bytes_;
    axis.to_stride *= element_bytes_;
    first_byte_ += std::exchange(axis.extent.first, 0) * axis.from_stride;
    const int64_t size = axis.extent.size();
    if (!axis.padded() && size == 1) continue;
    if (!outer_.empty() && !outer_.back().padded() && !axis.padded() &&
        outer_.back().from_stride == axis.from_stride * size && outer_.back().to_stride == axis.to_stride * size) {
      axis.extent = Whole(size * outer_.back().extent.size());
      outer_.pop_back();
    }
    outer_.push_back(axis);
  }
}

// A row is the innermost axis if that is contiguous in the output. A short contiguous one is instead the unit of a row
// along the next axis.
void CopyEngine::SplitOffRow() {
  unit_bytes_ = element_bytes_;
  if (outer_.size() > 1) {
    const CopyAxis inner = outer_.back();
    const int64_t bytes = inner.extent.size() * element_bytes_;
    if (!inner.padded() && inner.from_stride == element_bytes_ && inner.to_stride == element_bytes_ &&
        bytes <= kLargestUnit && outer_[outer_.size() - 2].to_stride == bytes) {
      unit_bytes_ = bytes;
      outer_.pop_back();
    }
  }
  CopyAxis row{Whole(1), unit_bytes_, unit_bytes_};
  if (!outer_.empty() && outer_.back().to_stride == unit_bytes_) {
    row = outer_.back();
    outer_.pop_back();
  }
  pieces_ = PiecesOf(row, mode_);
  row_units_ = row.extent.size();

  const auto contiguous =
      std::find_if(outer_.begin(), outer_.end(), [&](const CopyAxis& axis) { return axis.from_stride == unit_bytes_; });
  if (contiguous == outer_.end() || row.from_stride <= unit_bytes_ || row.padded() || !IsLaneSize(unit_bytes_) ||
      std::ranges::any_of(outer_, &CopyAxis::padded)) {
    return;
  }
  // Only floats have routines for matrices that are narrower than a square.
  const int64_t side = std::max<int64_t>(ShuffleBlock::kBytes / unit_bytes_, 4);
  transposes_ = UnitIsFloat() || std::min(row_units_, contiguous->extent.size()) >= side;
  if (!transposes_) return;
  std::rotate(contiguous, contiguous + 1, outer_.end());
  if (outer_.size() == 1) outer_.insert(outer_.begin(), {Whole(1)});
}

bool CopyEngine::MovesVectors() const {
  const int64_t step = pieces_[0].step;
  if (transposes_) {
    // Two or three rows or columns of floats are interleaved or parted in vectors, if they lie without gaps.
    const CopyAxis& columns = outer_.back();
    const auto [narrow, wide] = std::minmax({row_units_, columns.extent.size()});
    return narrow >= 4 ||
           (wide >= kMostLanes && (narrow == row_units_ ? columns.to_stride : step) == narrow * unit_bytes_);
  }
  const bool in_lanes = IsLaneSize(unit_bytes_) && (step == 0 || step == -unit_bytes_ || step == 2 * unit_bytes_);
  return row_units_ * unit_bytes_ >= kLargestUnit &&
         (step == unit_bytes_ || in_lanes || unit_bytes_ > ShuffleBlock::kBytes);
}

int64_t CopyEngine::SourceOffset(int64_t position, size_t axes) const {
  int64_t offset = first_byte_;
  for (size_t index = axes; index-- > 0;) {
    const CopyAxis& axis = outer_[index];
    const int64_t source = axis.extent.Source(mode_, position % axis.extent.size());
    if (source == kFillIndex) return kFillOffset;
    offset += source * axis.from_stride;
    position /= axis.extent.size();
  }
  return offset;
}

int64_t CopyEngine::TargetOffset(int64_t position, size_t axes) const {
  int64_t offset = 0;
  for (size_t index = axes; index-- > 0; position /= outer_[index].extent.size()) {
    offset += position % outer_[index].extent.size() * outer_[index].to_stride;
  }
  return offset;
}

void CopyEngine::Run(const void* from, void* to, const Pattern& fill, const KernelContext& context) const {
  const auto* source = static_cast<const std::byte*>(from);
  if (transposes_) return Transpose(source, static_cast<std::byte*>(to), context.threads());
  const RowCopy copy{pieces_.data(), std::ssize(pieces_), unit_bytes_, row_units_ * unit_bytes_, fill.data()};
  const bool short_rows = copy.row_bytes <= (streams_ ? kLongestStagedRow : kLongRowPartBytes);
  const int64_t parts = CeilDiv(copy.row_bytes, kLongRowPartBytes);
  context.threads().ParallelFor(
      rows_ * parts, copy.row_bytes / parts / 8 + 4, [&](int64_t begin, int64_t end, int worker) {
        Sink sink(simd_, static_cast<std::byte*>(to), streams_ ? context.scratch_of(worker) : nullptr);
        if (short_rows) CopyShortRows(source, {begin, end}, copy, sink);
        for (int64_t index = begin; index < end && !short_rows; ++index) {
          CopyLongRow(source, index / parts, PartOf(row_units_, parts, index % parts), copy, sink);
        }
        sink.Close();
      });
}

void CopyEngine::CopyShortRows(const std::byte* from, Range rows, const RowCopy& copy, Sink& sink) const {
  const CopyAxis& axis = outer_.back();
  const int64_t length = axis.extent.size();
  const int64_t batch =
      streams_ ? std::clamp<int64_t>(kBatchBytes / copy.row_bytes, 1, kMostBatchRows) : kMostBatchRows;
  std::array<const std::byte*, kMostBatchRows> sources;
  for (int64_t line = rows.begin / length; line * length < rows.end; ++line) {
    const int64_t source = SourceOffset(line, outer_.size() - 1);
    const int64_t target = TargetOffset(line, outer_.size() - 1);
    const int64_t end = std::min(length, rows.end - line * length);
    for (int64_t first = std::max<int64_t>(rows.begin - line * length, 0); first < end; first += batch) {
      const int64_t count = std::min(batch, end - first);
      for (int64_t row = 0; row < count; ++row) {
        const int64_t index = axis.extent.Source(mode_, first + row);
        sources[row] = IsFill(source) || index == kFillIndex ? nullptr : from + (source + index * axis.from_stride);
      }
      simd_.copy_rows(copy, sources.data(), count, sink.Reserve(target + first * axis.to_stride), axis.to_stride);
      sink.Commit(count * copy.row_bytes);
    }
  }
}

void CopyEngine::CopyLongRow(const std::byte* from, int64_t row, Range units, const RowCopy& copy, Sink& sink) const {
  const int64_t source = SourceOffset(row, outer_.size());
  const std::byte* start = IsFill(source) ? nullptr : from + source;
  const int64_t target = TargetOffset(row, outer_.size());
  const int64_t batch = streams_ ? kBatchBytes / unit_bytes_ : row_units_;
  int64_t piece_begin = 0;
  for (const RowPiece& piece : pieces_) {
    const int64_t end = std::min(units.end, piece_begin + piece.units);
    int64_t first = std::max(units.begin, piece_begin);
    if (streams_ && start != nullptr && piece.step == unit_bytes_ && (end - first) * unit_bytes_ >= kBatchBytes) {
      sink.Copy(target + first * unit_bytes_, start + piece.source + (first - piece_begin) * unit_bytes_,
                (end - first) * unit_bytes_);
      first = end;
    }
    for (; first < end; first += batch) {
      const RowPiece part{piece.source + (first - piece_begin) * piece.step, piece.step, std::min(batch, end - first)};
      const int64_t bytes = part.units * unit_bytes_;
      simd_.copy_rows({&part, 1, unit_bytes_, bytes, copy.fill}, &start, 1, sink.Reserve(target + first * unit_bytes_),
                      0);
      sink.Commit(bytes);
    }
    piece_begin += piece.units;
  }
}

void CopyEngine::TransposeBlock(const std::byte* from, std::byte* to, int64_t rows, int64_t columns) const {
  constexpr int64_t kFloat = sizeof(float);
  const int64_t from_pitch = pieces_[0].step;
  const int64_t to_pitch = outer_.back().to_stride;
  if (!UnitIsFloat()) return shuffles_.transpose(from, from_pitch, to, to_pitch, rows, columns, unit_bytes_);
  simd_.transpose(reinterpret_cast<const float*>(from), from_pitch / kFloat, reinterpret_cast<float*>(to),
                  to_pitch / kFloat, rows, columns);
}

void CopyEngine::Transpose(const std::byte* from, std::byte* to, Threads& threads) const {
  const CopyAxis& axis = outer_.back();
  const int64_t length = axis.extent.size();
  // Blocks of a few thousand elements, as square as the sizes allow.
  const int64_t block_units = std::min(row_units_, std::max<int64_t>(64, RoundUp(4096 / length, 16)));
  const int64_t block_rows = std::min(length, std::max<int64_t>(64, RoundUp(4096 / block_units, 16)));
  const int64_t across = CeilDiv(row_units_, block_units);
  const int64_t blocks = across * CeilDiv(length, block_rows);
  // Finding a small matrix takes as long as transposing it, so a task has a stack of them.
  const CopyAxis& stack = outer_[outer_.size() - 2];
  const int64_t height = stack.extent.size();
  const int64_t parts = CeilDiv(height, CeilDiv(4096, block_units * block_rows));
  const int64_t cycles = height / parts * block_units * block_rows / 2;
  threads.ParallelFor(rows_ / length / height * parts * blocks, cycles, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t row = index % blocks / across * block_rows;
      const int64_t unit = index % across * block_units;
      const int64_t position = index / blocks / parts;
      const std::byte* source =
          from + SourceOffset(position, outer_.size() - 2) + unit * pieces_[0].step + row * unit_bytes_;
      std::byte* target = to + TargetOffset(position, outer_.size() - 2) + row * axis.to_stride + unit * unit_bytes_;
      const Range matrices = PartOf(height, parts, index / blocks % parts);
      for (int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix) {
        TransposeBlock(source + matrix * stack.from_stride, target + matrix * stack.to_stride,
                       std::min(block_units, row_units_ - unit), std::min(block_rows, length - row));
      }
    }
  });
}

}  // namespace ortlite::cpu
