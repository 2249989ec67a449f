// UnfoldTensor and DynamicTimeWarping, with which Whisper's graphs turn cross attention scores into the times of words.
#include <array>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "core/system/scratch.h"
#include "core/tensor/elements.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// Windows along one axis, whose elements make a new last axis.
class UnfoldTensorOp final : public ViewOp {
 public:
  explicit UnfoldTensorOp(NodeDef& node)
      : axis_(node.GetInt("dim", -1)), size_(node.GetInt("size")), step_(node.GetInt("step", 1)) {
    if (size_ <= 0 || step_ <= 0) Invalid("size and step must be positive, not {} and {}", size_, step_);
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    Shape shape = inputs[0].shape();
    const int axis = NormalizeAxis(axis_, inputs[0].rank());
    if (shape[axis] < size_) Invalid("axis {} of {} is shorter than a window of {}", axis, ToString(shape), size_);
    shape[axis] = (shape[axis] - size_) / step_ + 1;
    shape.push_back(size_);
    return {{inputs[0].dtype(), shape}};
  }

  std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int /*output*/,
                             const Shape& shape) const override {
    const int axis = NormalizeAxis(axis_, inputs[0].rank());
    Layout layout{0, strides};
    layout.strides.push_back(strides[axis]);
    if (shape[axis] > 1) layout.strides[axis] *= step_;
    return layout;
  }

 private:
  int64_t axis_;
  int64_t size_;
  int64_t step_;
};

// The cheapest path through a matrix of costs, from its first element to its last, as [2, length] of rows and columns.
class DynamicTimeWarpingOp final : public DynamicOp {
 public:
  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& /*context*/) const override {
    const Tensor& costs = values[0].tensor();
    const Shape& shape = costs.shape();
    if (costs.rank() != 2 && (costs.rank() != 3 || shape[0] != 1))
      Invalid("the input must have the shape [rows,columns] or [1,rows,columns], not {}", ToString(shape));
    if (costs.size() == 0) return {Tensor(DType::kInt32, {2, 0})};
    const int64_t columns = shape.back();
    const Tensor table = CheapestMoves(costs.values<float>(), columns);
    const std::span<const uint8_t> moves = table.values<uint8_t>();

    RequireRoom(shape.end()[-2] + columns, 4 * sizeof(int32_t));
    std::vector<std::pair<int32_t, int32_t>> backwards;
    for (int64_t row = shape.end()[-2] - 1, column = columns - 1; row >= 0 && column >= 0;) {
      backwards.emplace_back(row, column);
      const uint8_t move = moves[row * columns + column];
      if (move != kRight) --row;
      if (move != kDown) --column;
    }
    Tensor path = UninitializedTensor(DType::kInt32, {2, std::ssize(backwards)});
    const std::span<int32_t> indices = path.values<int32_t>();
    for (size_t step = 0; step < backwards.size(); ++step)
      std::tie(indices[step], indices[backwards.size() + step]) = backwards[backwards.size() - 1 - step];
    return {std::move(path)};
  }

 private:
  enum Move : uint8_t { kDiagonal, kDown, kRight };

  // For each element, the move by which a path arrives. Unless another is the one cheapest, that is kRight, as in
  // Whisper's own code.
  static Tensor CheapestMoves(std::span<const float> costs, int64_t columns) {
    constexpr float kUnreachable = std::numeric_limits<float>::infinity();
    Tensor table = UninitializedTensor(DType::kUint8, {std::ssize(costs)});
    const std::span<uint8_t> moves = table.values<uint8_t>();
    std::vector<float> totals = ScratchVector<float>(columns, kUnreachable);  // Of the last row that reached a column.
    for (int64_t start = 0; start < std::ssize(costs); start += columns) {
      float diagonal = start == 0 ? 0 : kUnreachable;
      float left = kUnreachable;
      for (int64_t column = 0; column < columns; ++column) {
        const float above = totals[column];
        Move move = kRight;
        if (diagonal < above && diagonal < left) move = kDiagonal;
        if (above < diagonal && above < left) move = kDown;
        moves[start + column] = move;
        totals[column] = left = std::array{diagonal, above, left}[move] + costs[start + column];
        diagonal = above;
      }
    }
    return table;
  }
};

}  // namespace

void RegisterAlignment(Registry& registry) {
  registry.Add({"UnfoldTensor", 1, {}, {}, kAllTypes, Parse<UnfoldTensorOp>, kMicrosoftDomain});
  registry.Add({"DynamicTimeWarping", 1, {}, {}, {DType::kFloat32}, Parse<DynamicTimeWarpingOp>, kMicrosoftDomain});
}

}  // namespace ortlite
