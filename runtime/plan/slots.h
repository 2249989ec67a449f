// While a plan is being made: its buffers, and the strided views of them in which values lie.
#pragma once

#include <vector>

#include "core/backend.h"
#include "runtime/plan/plan.h"

namespace ortlite {

struct Slot {
  int buffer = -1;
  Layout layout;
  Tensor tensor;                  // A placeholder, unless the slot is a row-major constant on the host.
  std::vector<LayoutNeed> needs;  // Of the steps that read or write it so far.
};

class Slots {
 public:
  // A new buffer, all of which is one slot that is dense in `order`.
  int AddBuffer(Buffer buffer, const Tensor& tensor, const AxisOrder& order);
  int AddView(int buffer, Layout layout, const TensorType& type);

  Slot& operator[](int slot) { return slots_[slot]; }
  const Slot& operator[](int slot) const { return slots_[slot]; }
  Buffer& BufferOf(int slot) { return buffers[slots_[slot].buffer]; }
  const Buffer& BufferOf(int slot) const { return buffers[slots_[slot].buffer]; }

  // Whether the slot is all of its buffer, and dense in `order`.
  bool Fills(int slot, const AxisOrder& order) const;

  // Has the producers of `slot` write to `target` instead, and moves all views of its buffer along, if every step
  // that uses them accepts the new strides.
  bool Relocate(int slot, int target, const AxisOrder& order);

  Operand OperandOf(int slot) const;
  Place PlaceOf(int slot) const;

  std::vector<Buffer> buffers;

 private:
  std::vector<Slot> slots_;
  std::vector<std::vector<int>> views_;  // By buffer.
};

}  // namespace ortlite
