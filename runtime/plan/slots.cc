#include "runtime/plan/slots.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/elements.h"

namespace ortlite {
namespace {

// Where `view` lies once `base`, which fills their buffer, has moved to `moved`. That is known for a view whose axes
// are axes of the base, in any order and perhaps shortened.
std::optional<Layout> Follow(const Slot& view, const Slot& base, const Layout& moved) {
  const Shape& base_shape = base.tensor.shape();
  Layout result{moved.offset, Strides(view.tensor.rank(), 0)};
  int64_t matched = 1;
  for (size_t axis = 0; axis < base_shape.size(); ++axis) {
    if (base_shape[axis] == 1) continue;
    const int64_t stride = base.layout.strides[axis];
    const int64_t start = view.layout.offset / stride % base_shape[axis];
    result.offset += start * moved.strides[axis];
    for (int own = 0; own < view.tensor.rank(); ++own) {
      const int64_t size = view.tensor.shape()[own];
      if (size == 1 || view.layout.strides[own] != stride || start + size > base_shape[axis]) continue;
      result.strides[own] = moved.strides[axis];
      matched *= size;
    }
  }
  return matched == view.tensor.size() ? std::optional(result) : std::nullopt;
}

}  // namespace

int Slots::AddBuffer(Buffer buffer, const Tensor& tensor, const AxisOrder& order) {
  buffer.type = TypeOf(tensor);
  buffer.bytes = tensor.byte_size();
  buffers.push_back(std::move(buffer));
  views_.resize(buffers.size());
  const int slot =
      AddView(static_cast<int>(buffers.size()) - 1, {0, DenseStrides(tensor.shape(), order)}, TypeOf(tensor));
  slots_[slot].tensor = tensor;
  return slot;
}

int Slots::AddView(int buffer, Layout layout, const TensorType& type) {
  slots_.push_back({buffer, std::move(layout), Placeholder(type.dtype, type.shape), {}});
  views_[buffer].push_back(static_cast<int>(slots_.size()) - 1);
  return views_[buffer].back();
}

bool Slots::Fills(int slot, const AxisOrder& order) const {
  const Slot& view = slots_[slot];
  return view.layout.offset == 0 && view.tensor.byte_size() == BufferOf(slot).bytes &&
         IsDense(view.tensor.shape(), view.layout.strides, order);
}

bool Slots::Relocate(int slot, int target, const AxisOrder& order) {
  if (BufferOf(slot).kind != Buffer::Kind::kArena || BufferOf(slot).home != BufferOf(target).home) return false;
  if (!Fills(slot, order)) return false;
  const Slot& base = slots_[slot];
  const Layout& moved = slots_[target].layout;
  const bool stays_dense = IsDense(base.tensor.shape(), moved.strides, order);
  std::vector<Layout> layouts;
  for (const int index : views_[base.buffer]) {
    const Slot& view = slots_[index];
    const std::optional<Layout> layout =
        stays_dense ? Layout{view.layout.offset + moved.offset, view.layout.strides} : Follow(view, base, moved);
    if (!layout) return false;
    const auto met = [&](const LayoutNeed& need) { return need.MetBy(view.tensor.shape(), layout->strides); };
    if (!std::all_of(view.needs.begin(), view.needs.end(), met)) return false;
    layouts.push_back(*layout);
  }
  const int new_buffer = slots_[target].buffer;
  const std::vector<int> views = std::exchange(views_[base.buffer], {});
  for (size_t index = 0; index < views.size(); ++index) {
    slots_[views[index]].buffer = new_buffer;
    slots_[views[index]].layout = layouts[index];
    views_[new_buffer].push_back(views[index]);
  }
  return true;
}

Operand Slots::OperandOf(int slot) const {
  if (slot < 0) return {};
  Operand operand{slots_[slot].tensor, slots_[slot].layout.strides};
  operand.offset = slots_[slot].layout.offset;
  const Buffer& buffer = BufferOf(slot);
  if (buffer.panels != nullptr) {
    operand.panels = buffer.panels;
  } else if (buffer.kind == Buffer::Kind::kConstant) {
    operand.constant = static_cast<const std::byte*>(buffer.data) + PlaceOf(slot).byte_offset;
    operand.constant_owner = buffer.owner;
  }
  return operand;
}

Place Slots::PlaceOf(int slot) const {
  if (slot < 0) return {};
  return {slots_[slot].buffer, slots_[slot].layout.offset * BitWidth(slots_[slot].tensor.dtype()) / 8};
}

}  // namespace ortlite
