#include "backends/cpu/copy/narrow_copy.h"

#include <cstdlib>

#include "backends/cpu/copy/group_copy.h"

namespace ortlite::cpu {
namespace {

constexpr int kFrom = 0;
constexpr int kTo = 1;
constexpr int64_t kFewestElements = 256;  // Below this, planning would take longer than it saves.
constexpr int64_t kShortestLine = 16;
constexpr int64_t kPartBytes = 16 << 10;

void AddAxis(LoopNest& to, const LoopNest& from, size_t axis) {
  to.sizes.push_back(from.sizes[axis]);
  for (const int array : {kFrom, kTo}) to.strides[array].push_back(from.strides[array][axis]);
}

// One axis is the line. The axes inside it make up a group, and the others are walked here. Strides count bytes.
class NarrowCopyKernel final : public Kernel {
 public:
  NarrowCopyKernel(const Cpu& cpu, DType dtype, const LoopNest& nest, size_t line, int64_t unit_bytes)
      : length_(nest.sizes[line]),
        from_step_(nest.strides[kFrom][line]),
        to_step_(nest.strides[kTo][line]),
        groups_(ShuffleRoutinesFor(cpu.isa), UnitsOf(nest, line), unit_bytes, from_step_, to_step_),
        group_bytes_(unit_bytes * ElementCount(std::span(nest.sizes).subspan(line + 1))),
        parts_(CeilDiv(length_, std::max<int64_t>(kPartBytes / std::max(group_bytes_, std::abs(from_step_)), 64))) {
    for (size_t axis = 0; axis < line; ++axis)
      AddAxis(std::abs(nest.strides[kFrom][axis]) < std::abs(from_step_) ? near_ : far_, nest, axis);
    info_.name = fmt::format("copy {}", Name(dtype));
  }

  void Run(const KernelContext& context) const override {
    const int64_t near_lines = ElementCount(near_.sizes);
    const int64_t cycles = length_ / parts_ * group_bytes_ / 4 + 30;
    context.threads().ParallelFor(
        ElementCount(far_.sizes) * parts_ * near_lines, cycles, [&](int64_t begin, int64_t end, int) {
          for (int64_t index = begin; index < end; ++index) {
            const Range part = PartOf(length_, parts_, index / near_lines % parts_, kShortestLine);
            const auto offset = [&](int array) {
              return OffsetIn(far_, array, index / near_lines / parts_) + OffsetIn(near_, array, index % near_lines);
            };
            groups_.Run(context.input<std::byte>(0) + offset(kFrom) + part.begin * from_step_,
                        context.output<std::byte>() + offset(kTo) + part.begin * to_step_, part.size());
          }
        });
  }

 private:
  static std::vector<GroupCopy::Unit> UnitsOf(const LoopNest& nest, size_t line) {
    std::vector<GroupCopy::Unit> units(ElementCount(std::span(nest.sizes).subspan(line + 1)));
    for (int64_t unit = 0; unit < std::ssize(units); ++unit)
      units[unit] = {OffsetIn(nest, kFrom, unit), OffsetIn(nest, kTo, unit)};
    return units;
  }

  int64_t length_;
  int64_t from_step_;
  int64_t to_step_;
  GroupCopy groups_;
  int64_t group_bytes_;
  int64_t parts_;  // Of a line.

  // Near lines read between each other's elements, so the same part of each is copied while it is in the cache.
  LoopNest near_{{}, {{}, {}}};
  LoopNest far_ = near_;
};

}  // namespace

std::unique_ptr<Kernel> PrepareNarrowCopy(const Cpu& cpu, const Operands& operands) {
  const Operand& output = operands.outputs[0];
  if (output.tensor.size() < kFewestElements) return nullptr;
  LoopNest nest = Coalesce(output.shape(), OrderOf(output), {operands.inputs[0].strides, output.strides});
  const int64_t element_bytes = BitWidth(output.dtype()) / 8;
  int64_t unit_bytes = element_bytes;
  if (nest.strides[kFrom].back() == 1 && nest.strides[kTo].back() == 1) {
    unit_bytes *= nest.sizes.back();
    nest.sizes.pop_back();
  }
  for (Strides& strides : nest.strides) {
    for (int64_t& stride : strides) stride *= element_bytes;
  }
  int64_t units = 1;
  for (size_t line = nest.sizes.size(); line-- > 0 && units <= GroupCopy::kMostUnits; units *= nest.sizes[line]) {
    if (nest.sizes[line] >= kShortestLine)
      return std::make_unique<NarrowCopyKernel>(cpu, output.dtype(), nest, line, unit_bytes);
  }
  return nullptr;
}

}  // namespace ortlite::cpu
