// NonZero and Compress. Each counts first, so that it needs no memory but that of its result.
#include "ops/tensor/nonzero.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "core/function_ref.h"
#include "core/tensor/elements.h"
#include "ops/counted.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/slices_op.h"

namespace ortlite {
namespace {

// Gets some ascending row-major positions, one at least, and may overwrite them.
using VisitPositions = FunctionRef<void(std::span<int64_t> positions)>;

// A group's length is known to the compiler, which then tests its elements in vectors.
constexpr int64_t kGroup = 32;

template <typename Predicate>
int64_t CountInGroup(const Predicate& holds, int64_t first, int64_t size) {
  uint8_t count = 0;
  if (first + kGroup <= size) {
    for (int64_t i = 0; i < kGroup; ++i) count += holds(first + i) ? 1 : 0;
  } else {
    for (int64_t position = first; position < size; ++position) count += holds(position) ? 1 : 0;
  }
  return count;
}

// For elements of kParts numbers, each as wide as Bits. A number is zero if all its bits are, but for a float's sign.
template <typename Bits, int kParts = 1>
auto HasBits(const Tensor& tensor) {
  const Bits mask = std::numeric_limits<Bits>::max() >> ((kFloatTypes | kComplexTypes).Has(tensor.dtype()) ? 1 : 0);
  return [mask, bytes = static_cast<const std::byte*>(tensor.data())](int64_t position) {
    Bits all = 0;
    for (int part = 0; part < kParts; ++part) {
      Bits bits = 0;
      std::memcpy(&bits, bytes + (position * kParts + part) * sizeof(Bits), sizeof(Bits));
      all |= bits;
    }
    return (all & mask) != 0;
  };
}

// Calls `use` with the test of whether the element at a position is not zero. The zero of strings is the empty one.
template <typename Use>
void WithNonZeroTest(const Tensor& tensor, const Use& use) {
  if (tensor.dtype() == DType::kString)
    return use([texts = tensor.values<std::string>()](int64_t position) { return !texts[position].empty(); });
  if (tensor.dtype() == DType::kComplex64) return use(HasBits<uint32_t, 2>(tensor));
  if (tensor.dtype() == DType::kComplex128) return use(HasBits<uint64_t, 2>(tensor));
  switch (BitWidth(tensor.dtype())) {
    case 8:
      return use(HasBits<uint8_t>(tensor));
    case 16:
      return use(HasBits<uint16_t>(tensor));
    case 32:
      return use(HasBits<uint32_t>(tensor));
    default:
      return use(HasBits<uint64_t>(tensor));
  }
}

void ForEachNonZeroBatch(const Tensor& tensor, VisitPositions visit) {
  WithNonZeroTest(tensor, [&](const auto holds) {
    constexpr int64_t kBatch = 32 * kGroup;
    std::array<int64_t, kBatch + kGroup> positions;
    int64_t found = 0;
    for (int64_t first = 0, size = tensor.size(); first < size; first += kGroup) {
      if (CountInGroup(holds, first, size) == 0) continue;
      const int64_t end = std::min(first + kGroup, size);
#pragma GCC unroll 4
      for (int64_t position = first; position < end; ++position) {
        positions[found] = position;
        found += holds(position) ? 1 : 0;
      }
      if (found >= kBatch) visit(std::span(positions).first(std::exchange(found, 0)));
    }
    if (found > 0) visit(std::span(positions).first(found));
  });
}

// The elements of a tensor that are not zero.
class NonZeros {
 public:
  explicit NonZeros(const Tensor& tensor) : tensor_(tensor) {
    WithNonZeroTest(tensor, [&](const auto holds) {
      int64_t count = 0;
      for (int64_t first = 0, size = tensor.size(); first < size; first += kGroup)
        count += CountInGroup(holds, first, size);
      count_ = count;
      last_ = count > 0 ? tensor.size() - 1 : -1;
      while (last_ >= 0 && !holds(last_)) --last_;
    });
  }

  int64_t count() const { return count_; }
  int64_t last() const { return last_; }

  // `first` is the number of those that came before.
  void ForEachBatch(FunctionRef<void(int64_t first, std::span<int64_t> positions)> visit) const {
    int64_t done = 0;
    // A caller's thread that writes to the input must not lead to an access out of bounds.
    const auto require = [](bool same) {
      if (!same) Invalid("the input changed during the run");
    };
    ForEachNonZeroBatch(tensor_, [&](std::span<int64_t> positions) {
      require(done + std::ssize(positions) <= count_ && positions.back() <= last_);
      visit(done, positions);
      done += std::ssize(positions);
    });
    require(done == count_);
  }

 private:
  const Tensor& tensor_;
  int64_t count_ = 0;
  int64_t last_ = -1;
};

const Tensor& CheckedCondition(const Inputs& inputs, int index) {
  inputs.Typed(index, "the condition", kBoolType);
  return inputs.Ranked(index, "the condition", 1);
}

class TakeCoordinatesOp final : public TakingOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Shape shape = inputs[kList].shape();
    const int64_t rank = std::ssize(shape);
    const int64_t count = TensorInputs(inputs).Int(kCount, "the count");
    if (rank == 0 || count == 0) return {builder.Constant(Tensor(DType::kInt64, {rank, count}))};
    const Wire positions = Found(builder, builder.Reshape(inputs[kList], {-1}), inputs[kCount]);
    if (rank == 1) return {builder.Add("Unsqueeze", {positions, builder.IntList({0})})};
    const auto column = [&](const Ints& values) { return builder.Constant(Tensor::From<int64_t>({rank, 1}, values)); };
    const Wire quotients = builder.Add("Div", {positions, column(DenseStrides(shape))});
    return {builder.Add("Mod", {quotients, column(shape)})};
  }
};

class TakeSlicesOp final : public TakingOp {
 public:
  explicit TakeSlicesOp(std::optional<int64_t> axis) : axis_(axis) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& input = inputs[kFirstTaken];
    const Wire data = axis_ ? input : builder.Reshape(input, {input.tensor().size()});
    return {
        builder.Add("Gather", {data, Found(builder, inputs[kList], inputs[kCount])}, {{"axis", axis_.value_or(0)}})};
  }

 private:
  std::optional<int64_t> axis_;
};

class NonZeroOp final : public DynamicOp, public Counted {
 public:
  CountedParts Parts() const override {
    return {std::make_shared<ListNonZerosOp>(false), std::make_shared<TakeCoordinatesOp>()};
  }

  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& input = inputs[0].tensor();
    const NonZeros found(input);
    Tensor output = UninitializedTensor(DType::kInt64, {input.rank(), found.count()});
    if (output.size() == 0) return {output};
    int64_t* coordinates = output.values<int64_t>().data();
    found.ForEachBatch([&](int64_t first, std::span<int64_t> positions) {
      for (int axis = input.rank() - 1; axis > 0; --axis) {
        const int64_t size = input.shape()[axis];
        int64_t* coordinate = coordinates + axis * found.count() + first;
        // Positions ascend, so only the first of each line needs a division.
        int64_t line = 0;
        int64_t start = 0;
        for (int64_t& position : positions) {
          if (position - start >= size) {
            line = position / size;
            start = line * size;
          }
          *coordinate++ = position - start;
          position = line;
        }
      }
      std::ranges::copy(positions, coordinates + first);
    });
    return {output};
  }
};

class CompressOp final : public SlicesOp, public Counted {
 public:
  explicit CompressOp(NodeDef& node) : SlicesOp(node) {}

  CountedParts Parts() const override {
    return {std::make_shared<ListNonZerosOp>(true), std::make_shared<TakeSlicesOp>(given_axis()), 1};
  }

  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& /*context*/) const override {
    const Inputs inputs = TensorInputs(values);
    const Tensor data = Data(inputs[0]);
    const int axis = Axis(data);
    const NonZeros kept(CheckedCondition(inputs, 1));
    Shape shape = data.shape();
    if (kept.count() > 0) CheckedIndex(kept.last(), shape[axis], axis);
    shape[axis] = kept.count();
    Tensor output = UninitializedTensor(data.dtype(), std::move(shape));
    if (output.size() == 0) return {output};
    const AroundAxis view(data.shape(), axis);
    kept.ForEachBatch([&](int64_t first, std::span<int64_t> offsets) {
      for (int64_t& offset : offsets) offset *= view.inner;
      for (int64_t row = 0; row < view.outer; ++row) {
        GatherBlocks(data, row * view.size * view.inner, offsets, view.inner, output,
                     (row * kept.count() + first) * view.inner);
      }
    });
    return {output};
  }
};

}  // namespace

std::vector<TensorType> ListNonZerosOp::Infer(const Inputs& inputs) const {
  const Tensor& input = of_condition_ ? CheckedCondition(inputs, 0) : inputs[0];
  return {{DType::kInt64, input.shape()}, {DType::kInt64, {1}}};
}

void ListNonZerosOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const std::span<int64_t> list = outputs[0].values<int64_t>();
  auto end = list.begin();
  ForEachNonZeroBatch(inputs[0], [&](std::span<int64_t> positions) { end = std::ranges::copy(positions, end).out; });
  std::fill(end, list.end(), 0);
  outputs[1].values<int64_t>()[0] = end - list.begin();
}

void RegisterNonZero(Registry& registry) {
  constexpr TypeSet kTypes = kNumericTypes | kBoolType | kStringType | kComplexTypes;
  registry.Add({"NonZero", 9, {}, {}, kTypes, Parse<NonZeroOp>});
  registry.Add({"Compress", 9, {2, 2}, {}, kAllTypes, Parse<CompressOp>});
}

}  // namespace ortlite
