#include "backends/cpu/elementwise/blocks.h"

#include <algorithm>
#include <cstring>

namespace ortlite::cpu {
namespace {

// Rows at distances in bytes.
struct RowMove {
  const std::byte* from;
  int64_t from_pitch;
  std::byte* to;
  int64_t to_pitch;
  int64_t rows;
};

// For rows of at least kPiece bytes. The last piece overlaps the one before.
template <int64_t kPiece>
void MoveInPieces(RowMove move, int64_t bytes) {
  for (int64_t row = 0; row < move.rows; ++row) {
    const std::byte* from = move.from + row * move.from_pitch;
    std::byte* to = move.to + row * move.to_pitch;
    for (int64_t at = 0; at < bytes - kPiece; at += kPiece) std::memcpy(to + at, from + at, kPiece);
    std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
  }
}

// A call of memcpy for each would take longer than a short row does.
void MoveRows(RowMove move, int64_t bytes) {
  if (bytes < 4) return MoveInPieces<1>(move, bytes);
  if (bytes < 16) return bytes < 8 ? MoveInPieces<4>(move, bytes) : MoveInPieces<8>(move, bytes);
  if (bytes < 256) return bytes < 64 ? MoveInPieces<16>(move, bytes) : MoveInPieces<64>(move, bytes);
  for (int64_t row = 0; row < move.rows; ++row)
    std::memcpy(move.to + row * move.to_pitch, move.from + row * move.from_pitch, bytes);
}

template <int64_t kBytes>
void MoveElements(RowMove move) {
  for (int64_t row = 0; row < move.rows; ++row)
    std::memcpy(move.to + row * move.to_pitch, move.from + row * move.from_pitch, kBytes);
}

// Calls move(offset in the operand, its pitch, offset in the buffer, its pitch, count) for lines of single elements,
// all in bytes. The lines are the block's rows or its columns, whichever are longer.
template <typename Move>
void ForEachLine(const BlockLayout& layout, Block block, const Move& move) {
  const int64_t size = layout.element_bytes;
  if (layout.columns.empty() && block.columns >= block.rows) {
    for (int64_t row = 0; row < block.rows; ++row)
      move(row * layout.row_stride * size, layout.column_stride * size, row * block.columns * size, size,
           block.columns);
    return;
  }
  for (int64_t column = 0; column < block.columns; ++column) {
    const int64_t offset = layout.columns.empty() ? column * layout.column_stride : layout.columns[column];
    move(offset * size, layout.row_stride * size, column * size, block.columns * size, block.rows);
  }
}

void MoveLine(RowMove move, int64_t element_bytes) {
  if (element_bytes <= 2) return element_bytes == 1 ? MoveElements<1>(move) : MoveElements<2>(move);
  element_bytes == 4 ? MoveElements<4>(move) : MoveElements<8>(move);
}

}  // namespace

Elements Gather(const std::byte* first, const BlockLayout& layout, Block block, std::byte* buffer) {
  if (block.IsOneRunIn(layout)) return {first};
  if (layout.Steps(0)) {
    const bool scalar = block.rows == 1 || layout.row_stride == 0;
    if (scalar) block = {1, kScalarCopies};
    layout.spread(first, layout.row_stride, buffer, block.rows, block.columns);
    return {buffer, scalar ? 0 : -1};
  }
  const int64_t size = layout.element_bytes;
  const int64_t row_bytes = block.columns * size;
  const Block distinct{layout.row_stride == 0 ? 1 : block.rows, block.columns};
  if (layout.Steps(1)) {
    MoveRows({first, layout.row_stride * size, buffer, row_bytes, distinct.rows}, row_bytes);
  } else {
    ForEachLine(layout, distinct, [&](int64_t lying, int64_t lying_pitch, int64_t at, int64_t pitch, int64_t count) {
      MoveLine({first + lying, lying_pitch, buffer + at, pitch, count}, size);
    });
  }
  // A row that repeats is doubled until the block is full.
  for (int64_t done = distinct.rows; done < block.rows; done *= 2)
    std::memcpy(buffer + done * row_bytes, buffer, std::min(done, block.rows - done) * row_bytes);
  return {buffer};
}

void Scatter(const std::byte* buffer, Block block, const BlockLayout& layout, std::byte* first) {
  const int64_t size = layout.element_bytes;
  const int64_t row_bytes = block.columns * size;
  if (layout.Steps(1)) return MoveRows({buffer, row_bytes, first, layout.row_stride * size, block.rows}, row_bytes);
  ForEachLine(layout, block, [&](int64_t lying, int64_t lying_pitch, int64_t at, int64_t pitch, int64_t count) {
    MoveLine({buffer + at, pitch, first + lying, lying_pitch, count}, size);
  });
}

}  // namespace ortlite::cpu
