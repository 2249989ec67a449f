// What the two ways of computing attention share.
#pragma once

#include <vector>

#include "backends/cpu/gemm.h"
#include "ops/fused/fused_ops.h"

namespace ortlite::cpu {

struct AttentionProblem {
  enum Input : uint8_t { kQueries, kKeys, kValues };

  // Where the matrix of each head lies in an operand.
  struct HeadLayout {
    Shape heads;
    Strides strides;  // Then those of the rows and the columns.

    int64_t OffsetOf(int64_t head, int64_t row) const { return OffsetAt(head, heads, strides) + row * row_stride(); }
    int64_t row_stride() const { return strides[heads.size()]; }
  };

  AttentionProblem(const AttentionOp& op, const Operands& operands);

  // From `row` on; null for an absent input.
  StridedMatrix MatrixOf(const KernelContext& context, int input, int64_t head, int64_t row = 0) const;
  Rows OutputOf(const KernelContext& context, int64_t head, int64_t row) const;
  float ScaleOf(const KernelContext& context, int64_t head) const;
  int mask_count() const { return static_cast<int>(inputs.size()) - AttentionOp::kFirstMask; }

  float scale;
  bool zeroes_nan;
  int64_t heads;
  int64_t queries;
  int64_t depth;
  int64_t keys;
  int64_t width;
  std::vector<HeadLayout> inputs;
  HeadLayout output;
};

// The keys and values of a head are packed once, and then serve one block of queries after the other.
class AttentionMethod {
 public:
  virtual ~AttentionMethod() = default;

  virtual void Pack(const KernelContext& context, int64_t head, float* packed) const = 0;
  virtual void Attend(const KernelContext& context, int64_t head, Range queries, const float* packed,
                      std::byte* scratch) const = 0;

  int64_t head_floats = 0;    // Of the packed form.
  int64_t block_queries = 0;  // The most in a block...
  int64_t block_unit = 0;     // ...which starts at a multiple of this.
  ScratchLayout worker;
};

// The scores of a query are a row, so queries and masks need unit strides along theirs.
std::unique_ptr<AttentionMethod> AttentionByRows(const Cpu& cpu, const AttentionProblem& problem);

// Each query has a lane, which takes enough of them to fill vectors. Any strides will do.
std::unique_ptr<AttentionMethod> AttentionByLanes(const Cpu& cpu, const AttentionProblem& problem);

}  // namespace ortlite::cpu
