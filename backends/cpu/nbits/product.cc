// MatMulNBits, alone or as several projections of the same data.
#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/nbits/multiplier.h"
#include "backends/cpu/simd/narrow_float16.h"
#include "ops/fused/nbits_product.h"

namespace ortlite::cpu {
namespace {

using Members = std::vector<const NBitsProductOp*>;

// An activation that does not fit in registers, and the rounding to float16, take so many columns at a time, while
// those are in the cache.
constexpr int64_t kSecondPassColumns = 256;

NBitsOperands WeightsOf(const Operands& operands, size_t member) {
  const Operand* inputs = &operands.inputs[member * NBitsProductOp::kInputs];
  return {inputs[NBitsProductOp::kWeights], inputs[NBitsProductOp::kScales], inputs[NBitsProductOp::kZeroPoints]};
}

NBitsMultiplier MultiplierFor(const Cpu& cpu, const NBitsProductOp& op, const Operands& operands, int64_t rows) {
  const NBitsLayout layout = WeightsOf(operands, 0).Layout(op.format).value();
  return {cpu, layout, NBitsMultiplier::DotsFor(cpu, layout, op.allows_int8), rows};
}

class NBitsKernel final : public Kernel {
 public:
  NBitsKernel(const Cpu& cpu, const Members& members, const Operands& operands, WeightCache& cache)
      : depth_(members[0]->format.depth),
        rows_(operands.inputs[0].tensor.size() / depth_),
        has_residual_(members[0]->epilogue.residual),
        multiplier_(MultiplierFor(cpu, *members[0], operands, rows_)) {
    ScratchLayout worker(RoundUp(multiplier_.worker_scratch_bytes(), kAlignment));
    if (std::ranges::count(operands.outputs, DType::kFloat16, &Operand::storage) > 0)
      wide_ = worker.Add<float>(multiplier_.most_rows() * kSecondPassColumns);
    info_ = {fmt::format("matmul uint{} nbits {}", members[0]->format.bits, multiplier_.variant()),
             multiplier_.prepared_bytes(), worker.bytes()};
    for (size_t index = 0; index < members.size(); ++index) {
      const NBitsFormat& format = members[index]->format;
      const int64_t first = std::exchange(groups_, groups_ + CeilDiv(format.columns, multiplier_.group_columns()));
      projections_.push_back(
          {WeightsOf(operands, index).Panels(format, cache),
           PreparedEpilogue(cpu.simd, members[index]->epilogue, format.columns),
           {first, groups_},
           operands.outputs[index].storage == DType::kFloat16 ? NarrowFloat16For(cpu.isa) : nullptr});
      info_.flops += 2 * rows_ * depth_ * format.columns;
    }
  }

  void Run(const KernelContext& context) const override {
    const int64_t passes = CeilDiv(rows_, multiplier_.most_rows());
    const int64_t tile = multiplier_.tile_rows();
    for (int64_t index = 0; index < passes; ++index) {
      const Range rows = PartOf(rows_, passes, index, tile);
      const NBitsMultiplier::Pass pass{
          {context.input<float>(0) + rows.begin * depth_, depth_}, rows.size(), context.scratch};
      context.threads().ParallelFor(CeilDiv(pass.rows, tile), tile * multiplier_.CyclesToPrepareRow(),
                                    [&](int64_t begin, int64_t end, int /*worker*/) {
                                      multiplier_.Prepare(pass, {begin * tile, std::min(end * tile, pass.rows)});
                                    });
      context.threads().ParallelFor(groups_, multiplier_.CyclesOfGroup(pass.rows),
                                    [&](int64_t begin, int64_t end, int worker) {
                                      for (size_t member = 0; member < projections_.size(); ++member)
                                        Project(context, pass, rows.begin, member, {begin, end}, worker);
                                    });
    }
  }

 private:
  struct Projection {
    std::shared_ptr<const NBitsPanels> panels;
    PreparedEpilogue epilogue;
    Range groups;           // Among those of all projections.
    NarrowFloat16* narrow;  // Unless its output is float32.
  };

  // Computes those of `groups` that belong to one projection.
  void Project(const KernelContext& context, const NBitsMultiplier::Pass& pass, int64_t first_row, size_t member,
               Range groups, int worker) const {
    const Projection& projection = projections_[member];
    const int64_t columns = projection.panels->format().columns;
    const auto column_of = [&](int64_t group) {
      return std::clamp<int64_t>((group - projection.groups.begin) * multiplier_.group_columns(), 0, columns);
    };
    std::byte* scratch = context.scratch_of(worker);
    const int64_t end = column_of(groups.end);
    for (int64_t first = column_of(groups.begin); first < end; first += kSecondPassColumns) {
      const Range part{first, std::min(first + kSecondPassColumns, end)};
      const int64_t start = first_row * columns + first;
      NBitsMultiplier::Result result{.output = {wide_.In(scratch), part.size()},
                                     .epilogue = projection.epilogue.ScaledInRegisters().From(first)};
      if (projection.narrow == nullptr) result.output = {static_cast<float*>(context.outputs[member]) + start, columns};
      if (has_residual_) result.addend = {context.input<float>(EpilogueOp::kResidual) + start, columns};
      multiplier_.Multiply(pass, *projection.panels, part, result, scratch);
      projection.epilogue.SecondPass(result.output, pass.rows, part.size());
      for (int64_t row = 0; projection.narrow != nullptr && row < pass.rows; ++row) {
        projection.narrow(result.output.Row(row),
                          static_cast<uint16_t*>(context.outputs[member]) + start + row * columns, part.size());
      }
    }
  }

  int64_t depth_;
  int64_t rows_;
  bool has_residual_;
  NBitsMultiplier multiplier_;
  std::vector<Projection> projections_;
  int64_t groups_ = 0;
  ScratchLayout::Part<float> wide_;  // Results on their way to float16.
};

Members MembersOf(const Op& op) {
  if (const auto* product = As<NBitsProductOp>(op)) return {product};
  Members members;
  if (const auto* projections = As<NBitsProjectionsOp>(op)) {
    for (const auto& member : projections->members) members.push_back(member.get());
  }
  return members;
}

}  // namespace

std::optional<Offer> ConsiderNBitsProduct(const Cpu& cpu, const Op& op, const Operands& operands) {
  const Members members = MembersOf(op);
  if (members.empty()) return std::nullopt;
  for (size_t index = 0; index < members.size(); ++index) {
    if (!WeightsOf(operands, index).Layout(members[index]->format)) return std::nullopt;
  }
  const LayoutNeed rows = LayoutNeed::Dense(RowMajorOrder(operands.inputs[0].rank()));
  const LayoutNeed result = NarrowFloat16For(cpu.isa) != nullptr ? rows.StoredAs({DType::kFloat16}) : rows;
  return Offer{{rows, {}, {}, rows},
               std::vector(members.size(), result),
               {},
               [&cpu, members](const Operands& placed, WeightCache& cache) {
                 return std::make_unique<NBitsKernel>(cpu, members, placed, cache);
               }};
}

}  // namespace ortlite::cpu
