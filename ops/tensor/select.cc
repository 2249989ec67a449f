// Operators that select elements by value: TopK, Unique, NonZero and Compress.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "core/convert.h"
#include "core/elements.h"
#include "core/scratch.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/top_k.h"

namespace ortlite {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

uint64_t OrderKey(double value) {
  if (std::isnan(value)) return ~uint64_t{0};
  if (value == 0) return kSignBit;
  const auto bits = std::bit_cast<uint64_t>(value);
  return value < 0 ? ~bits : bits | kSignBit;
}

// For each element of a real or string tensor, an integer that compares as it does, so that one sort serves all types.
// NaNs are equal, and above all numbers.
std::vector<uint64_t> OrderKeys(const Tensor& tensor) {
  std::vector<uint64_t> keys;
  if (tensor.dtype() == DType::kString) {
    std::map<std::string_view, uint64_t> ranks;
    for (const std::string& text : tensor.values<std::string>()) ranks.emplace(text, 0);
    uint64_t next = 0;
    for (auto& [text, rank] : ranks) rank = next++;
    for (const std::string& text : tensor.values<std::string>()) keys.push_back(ranks[text]);
  } else if (kFloatTypes.Has(tensor.dtype())) {
    keys.resize(tensor.size());
    std::ranges::transform(Widen<double>(tensor), keys.begin(), OrderKey);
  } else {
    keys = Widen<uint64_t>(tensor);
    if (kSignedTypes.Has(tensor.dtype())) {
      for (uint64_t& key : keys) key ^= kSignBit;
    }
  }
  return keys;
}

class TopKOp final : public RankingOp {
 public:
  explicit TopKOp(NodeDef& node) : RankingOp(node) {
    node.Ignore({"sorted"});  // Where any order will do, so will the sorted one.
    if (!node.HasInput(1)) node.SupplyInput(1, IntsTensor({node.GetInt("k")}));
  }

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    Shape shape = inputs[0].shape();
    const int axis = Axis(inputs[0].rank());
    const int64_t count = inputs.Int(1, "k");
    if (count < 0 || count > shape[axis]) Invalid("k is {}, but axis {} has {} elements", count, axis, shape[axis]);
    shape[axis] = count;
    return {{inputs[0].dtype(), shape}, {DType::kInt64, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& input = inputs[0];
    const int axis = Axis(input.rank());
    const auto [outer, size, inner] = AroundAxis(input.shape(), axis);
    const int64_t count = outputs[0].shape()[axis];
    const std::vector<uint64_t> keys = OrderKeys(input);
    const uint64_t flip = largest() ? ~uint64_t{0} : 0;
    const std::span<int64_t> indices = outputs[1].values<int64_t>();
    std::vector<std::pair<uint64_t, int64_t>> line = ScratchVector<std::pair<uint64_t, int64_t>>(size);
    for (int64_t row = 0; row < outer; ++row) {
      for (int64_t column = 0; column < inner; ++column) {
        for (int64_t index = 0; index < size; ++index) {
          line[index] = {keys[(row * size + index) * inner + column] ^ flip, index};
        }
        std::nth_element(line.begin(), line.begin() + count, line.end());
        std::sort(line.begin(), line.begin() + count);
        for (int64_t place = 0; place < count; ++place) {
          indices[(row * count + place) * inner + column] = line[place].second;
        }
      }
    }
    GatherBlocks(input, 0, ElementOffsets(input, outputs[1], axis), 1, outputs[0], 0);
  }
};

// Unique and Compress work along an axis, or without one on the flattened input.
class SlicesOp : public DynamicOp {
 protected:
  explicit SlicesOp(const NodeDef& node) : flattens_(!node.Has("axis")), axis_(node.GetInt("axis", 0)) {}

  Tensor Data(const Tensor& input) const { return flattens_ ? input.Reshaped({input.size()}) : input; }
  int Axis(const Tensor& data) const { return NormalizeAxis(axis_, data.rank()); }

 private:
  bool flattens_;
  int64_t axis_;
};

class UniqueOp final : public SlicesOp {
 public:
  explicit UniqueOp(NodeDef& node)
      : SlicesOp(node), sorted_(node.GetBool("sorted", true)), output_count_(node.output_count()) {}

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor data = Data(inputs[0].tensor());
    const int axis = Axis(data);
    const Ints ranks = RankSlices(RealParts(data), axis);

    // A slice's group is its rank, or else is numbered on first sight.
    const int64_t group_count = ranks.empty() ? 0 : std::ranges::max(ranks) + 1;
    Ints group_of_rank(group_count, -1);
    Ints firsts(group_count);
    Ints counts(group_count);
    Ints groups(ranks.size());
    int64_t seen = 0;
    for (int64_t slice = 0; slice < std::ssize(ranks); ++slice) {
      int64_t& group = group_of_rank[ranks[slice]];
      if (group < 0) {
        group = sorted_ ? ranks[slice] : seen++;
        firsts[group] = slice;
      }
      groups[slice] = group;
      ++counts[group];
    }
    std::vector<Value> outputs = {TakeSlices(data, axis, firsts), IntsTensor(firsts), IntsTensor(groups),
                                  IntsTensor(counts)};
    outputs.resize(output_count_);
    return outputs;
  }

 private:
  // For each slice, how many different ones are lexicographically smaller.
  static Ints RankSlices(const Tensor& data, int axis) {
    const AroundAxis view(data.shape(), axis);
    if (data.size() == 0) return Widen<int64_t>(Tensor(DType::kInt64, {view.size}));  // Within the memory limit.
    const std::vector<uint64_t> keys = OrderKeys(data);
    const auto less = [&](int64_t a, int64_t b) {
      for (int64_t row = 0; row < view.outer; ++row) {
        const uint64_t* first = &keys[(row * view.size + a) * view.inner];
        const auto [left, right] = std::mismatch(first, first + view.inner, first + (b - a) * view.inner);
        if (left != first + view.inner) return *left < *right;
      }
      return false;
    };
    Ints order(view.size);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), less);
    Ints ranks(view.size);
    for (int64_t place = 1; place < view.size; ++place) {
      ranks[order[place]] = ranks[order[place - 1]] + (less(order[place - 1], order[place]) ? 1 : 0);
    }
    return ranks;
  }

  bool sorted_;
  int output_count_;
};

// In row-major order. The zero of strings is the empty one.
Ints NonZeroPositions(const Tensor& tensor) {
  Ints positions;
  if (tensor.dtype() == DType::kString) {
    const std::span<const std::string> texts = tensor.values<std::string>();
    for (int64_t position = 0; position < tensor.size(); ++position) {
      if (!texts[position].empty()) positions.push_back(position);
    }
    return positions;
  }
  const std::vector<double> values = Widen<double>(RealParts(tensor));
  const int64_t parts = kComplexTypes.Has(tensor.dtype()) ? 2 : 1;
  for (int64_t position = 0; position < tensor.size(); ++position) {
    if (values[position * parts] != 0 || values[position * parts + parts - 1] != 0) positions.push_back(position);
  }
  return positions;
}

class NonZeroOp final : public DynamicOp {
 public:
  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& input = inputs[0].tensor();
    Ints positions = NonZeroPositions(input);
    const int64_t count = std::ssize(positions);
    Tensor output = UninitializedTensor(DType::kInt64, {input.rank(), count});
    const std::span<int64_t> coordinates = output.values<int64_t>();
    for (int axis = input.rank() - 1; axis >= 0; --axis) {
      const int64_t size = input.shape()[axis];
      for (int64_t index = 0; index < count; ++index) {
        coordinates[axis * count + index] = positions[index] % size;
        positions[index] /= size;
      }
    }
    return {output};
  }
};

class CompressOp final : public SlicesOp {
 public:
  explicit CompressOp(NodeDef& node) : SlicesOp(node) {}

  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& /*context*/) const override {
    const Inputs inputs = TensorInputs(values);
    const Tensor data = Data(inputs[0]);
    const int axis = Axis(data);
    inputs.Typed(1, "the condition", kBoolType);
    Ints kept = NonZeroPositions(inputs.Ranked(1, "the condition", 1));
    if (!kept.empty()) CheckedIndex(kept.back(), data.shape()[axis], axis);
    return {TakeSlices(data, axis, std::move(kept))};
  }
};

}  // namespace

void RegisterSelect(Registry& registry) {
  constexpr TypeSet kTypes = kNumericTypes | kBoolType | kStringType | kComplexTypes;
  registry.Add({"TopK", 1, {1, 2}, {2, 2}, kNumericTypes, Parse<TopKOp>});
  registry.Add({"Unique", 11, {}, {1, 4}, kTypes, Parse<UniqueOp>});
  registry.Add({"NonZero", 9, {}, {}, kTypes, Parse<NonZeroOp>});
  registry.Add({"Compress", 9, {2, 2}, {}, kAllTypes, Parse<CompressOp>});
}

}  // namespace ortlite
