// What the ways of computing attention share.
#pragma once

#include <array>
#include <limits>
#include <vector>

#include "backends/cpu/gemm/gemm.h"
#include "ops/transformer/attention_op.h"

namespace ortlite::cpu {

// The score of a key that is out of sight.
inline constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

// Keys or values, which may lie in 16 bits, or be int8.
struct StoredMatrix {
  int64_t BytesOf(int64_t count) const {
    return count * (storage == DType::kFloat32 ? 4 : storage == DType::kInt8 ? 1 : 2);
  }
  const std::byte* Address(int64_t row, int64_t column) const {
    return static_cast<const std::byte*>(data) + BytesOf(row * row_stride + column * column_stride);
  }

  // One element, slowly.
  float At(int64_t row, int64_t column) const;

  // Only for float32.
  StridedMatrix Floats() const { return {static_cast<const float*>(data), row_stride, column_stride}; }

  const void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  DType storage = DType::kFloat32;
};

// The operands of one head in one run.
struct AttentionHead {
  struct Mask {
    const float* numbers = nullptr;  // One of these two is set.
    const uint8_t* flags = nullptr;
    int64_t query_stride = 0;
    int64_t key_stride = 0;
  };

  // From the first key that any of these queries sees to the last.
  Range KeysOf(Range some) const { return {bounds.Begin(some.begin), bounds.End(some.end - 1)}; }

  // Adds the sink's weight to the sum of a query's other weights, which are relative to its `largest` score. The
  // result is NaN where its reciprocal would lose precision.
  float WithSink(float sum, float largest) const;

  StridedMatrix queries;  // [query][depth]
  StoredMatrix keys;      // [depth][key]
  StoredMatrix values;    // [key][width]
  Rows output;
  std::array<Mask, Scores::kMostMasks> masks;
  KeyBounds bounds;
  Range seen_keys;  // By any query. Only these are packed.
  float scale = 1;
  float sink = kHiddenScore;
};

class AttentionProblem {
 public:
  // Where the matrix of each head lies in an operand.
  struct HeadLayout {
    HeadLayout() = default;
    HeadLayout(const Operand& operand, Shape all_heads);

    Shape heads;
    Strides strides;  // Then those of the rows and the columns. Empty for an absent input.
    DType storage = DType::kUndefined;

    // The outermost axis needs no division, and those count where heads are tiny.
    int64_t OffsetOf(int64_t head) const {
      int64_t offset = 0;
      for (size_t axis = heads.size(); axis > 1; --axis) {
        offset += head % heads[axis - 1] * strides[axis - 1];
        head /= heads[axis - 1];
      }
      return offset + head * strides[0];
    }
    StoredMatrix MatrixOf(const void* data, int64_t head) const;
    int64_t row_stride() const { return strides[heads.size()]; }
    int64_t column_stride() const { return strides.back(); }
  };

  AttentionProblem(const AttentionOp& attention, const Operands& operands);

  // Throws for a valid length that does not fit.
  KeyBounds BoundsAt(const KernelContext& context, int64_t index) const;

  // `widened` may hold the keys and then the values of a cache that lies in 16 bits, to be read in its place.
  AttentionHead HeadAt(const KernelContext& context, int64_t index, const float* widened = nullptr) const;
  int64_t Flops() const { return 2 * heads * sizes.queries * sizes.keys * (sizes.depth + sizes.width); }
  int mask_count() const { return static_cast<int>(inputs.size()) - AttentionOp::kFirstMask; }

  AttentionOp op;
  int64_t heads;
  int64_t group_size;  // So many consecutive heads share their keys, values and bounds.
  AttentionSizes sizes;
  std::vector<HeadLayout> inputs;  // With a cache, the keys and values are the presents.
  HeadLayout output;
};

// The keys and values of a group of heads are packed once, and then serve one block of queries after the other.
class AttentionMethod {
 public:
  virtual ~AttentionMethod() = default;

  virtual void Pack(const AttentionHead& head, float* packed) const = 0;
  virtual void Attend(const AttentionHead& head, Range queries, const float* packed, std::byte* scratch) const = 0;

  int64_t packed_floats = 0;  // For one group.
  int64_t block_queries = 0;  // The most in a block...
  int64_t block_unit = 0;     // ...which starts at a multiple of this.
  DType factors = DType::kFloat32;
  ScratchLayout worker;
};

// The scores of a query are a row, so queries need unit strides along theirs.
std::unique_ptr<AttentionMethod> AttentionByRows(const Cpu& cpu, const AttentionProblem& problem);

// Each query has a lane, which takes enough of them to fill vectors. Any strides will do.
std::unique_ptr<AttentionMethod> AttentionByLanes(const Cpu& cpu, const AttentionProblem& problem);

}  // namespace ortlite::cpu
