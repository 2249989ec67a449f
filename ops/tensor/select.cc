// Operators that sort: TopK and Unique.
#include <algorithm>
#include <numeric>

#include "core/system/counted_order.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/math/runs.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/order_key.h"
#include "ops/tensor/slices_op.h"
#include "ops/tensor/top_k.h"

namespace ortlite {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

// The numbers below `count`, sorted by `less`, one call of which takes up to `cycles`.
template <typename Less>
Tensor SortedPositions(int64_t count, const Less& less, int64_t cycles) {
  Tensor sorted = UninitializedTensor(DType::kInt64, {count});
  const std::span<int64_t> positions = sorted.values<int64_t>();
  std::iota(positions.begin(), positions.end(), 0);
  CountedOrder order(less, cycles);
  std::sort(positions.begin(), positions.end(), std::ref(order));
  return sorted;
}

// Gives each text the number of different ones that are smaller.
void RankTexts(std::span<const std::string> texts, std::span<uint64_t> ranks) {
  const auto less = [&](int64_t a, int64_t b) { return texts[a] < texts[b]; };
  const Tensor sorted = SortedPositions(std::ssize(texts), less, 50);
  const std::span<const int64_t> order = sorted.values<int64_t>();
  uint64_t rank = 0;
  for (size_t place = 0; place < order.size(); ++place) {
    if (place > 0 && less(order[place - 1], order[place])) ++rank;
    ranks[order[place]] = rank;
  }
}

// For each element of a real or string tensor, a uint64 that compares as it does, so that one sort serves all types.
// NaNs are equal, and above all numbers.
Tensor OrderKeys(const Tensor& tensor) {
  Tensor result = UninitializedTensor(DType::kUint64, {tensor.size()});
  const std::span<uint64_t> keys = result.values<uint64_t>();
  if (tensor.dtype() == DType::kString) {
    RankTexts(tensor.values<std::string>(), keys);
  } else if (kFloatTypes.Has(tensor.dtype())) {
    RunBuffer<double> buffer;
    ForEachRun(result.shape(), {}, [&](const Run& run) {
      std::ranges::transform(buffer.Load(tensor, run), keys.begin() + run.first, OrderKey<double>);
    });
  } else {
    Widen<uint64_t>(tensor, 0, keys);
    if (kSignedTypes.Has(tensor.dtype())) {
      for (uint64_t& key : keys) key ^= kSignBit;
    }
  }
  return result;
}

// Gives each key the number of different ones that are smaller. A hash table finds those, so only they are sorted.
void RankKeys(std::span<const uint64_t> keys, std::span<int64_t> ranks) {
  std::vector<std::pair<uint64_t, int64_t>> distinct;  // Each key with its number, which counts up on first sight.
  std::vector<int64_t> table;                          // Numbers, or -1. It is at most a quarter full.
  int bits = 0;
  const auto slot_of = [&](uint64_t key) -> int64_t& {
    for (size_t slot = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15 >> (64 - bits), probes = 1;; ++probes) {
      if (table[slot] < 0 || distinct[table[slot]].first == key) return table[slot];
      slot = (slot + probes) & (table.size() - 1);
      if (probes % 64 == 0) CountWork(1000);
    }
  };
  for (size_t index = 0; index < keys.size(); ++index) {
    if (4 * distinct.size() >= table.size()) {
      bits = std::max(bits + 1, 6);
      table = ScratchVector<int64_t>(int64_t{1} << bits, -1);
      RequireRoom(std::ssize(table) / 4, sizeof(distinct[0]));
      distinct.reserve(table.size() / 4);
      for (const auto& [key, number] : distinct) slot_of(key) = number;
    }
    int64_t& number = slot_of(keys[index]);
    if (number < 0) number = distinct.emplace_back(keys[index], std::ssize(distinct)).second;
    ranks[index] = number;
  }
  CountedOrder order;
  std::sort(distinct.begin(), distinct.end(), std::ref(order));
  std::vector<int64_t>& rank_of_number = table;
  for (int64_t rank = 0; rank < std::ssize(distinct); ++rank) rank_of_number[distinct[rank].second] = rank;
  for (int64_t& rank : ranks) rank = rank_of_number[rank];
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
    const Tensor key_tensor = OrderKeys(input);
    const std::span<const uint64_t> keys = key_tensor.values<uint64_t>();
    const uint64_t flip = largest() ? ~uint64_t{0} : 0;
    const std::span<int64_t> indices = outputs[1].values<int64_t>();
    std::vector<std::pair<uint64_t, int64_t>> line = ScratchVector<std::pair<uint64_t, int64_t>>(size);
    CountedOrder order;
    for (int64_t row = 0; row < outer; ++row) {
      for (int64_t column = 0; column < inner; ++column) {
        for (int64_t index = 0; index < size; ++index) {
          line[index] = {keys[(row * size + index) * inner + column] ^ flip, index};
        }
        std::nth_element(line.begin(), line.begin() + count, line.end(), std::ref(order));
        std::sort(line.begin(), line.begin() + count, std::ref(order));
        for (int64_t place = 0; place < count; ++place) {
          indices[(row * count + place) * inner + column] = line[place].second;
        }
      }
    }
    GatherBlocks(input, 0, ElementOffsets(input, outputs[1], axis), 1, outputs[0], 0);
  }
};

class UniqueOp final : public SlicesOp {
 public:
  explicit UniqueOp(NodeDef& node)
      : SlicesOp(node), sorted_(node.GetBool("sorted", true)), output_count_(node.output_count()) {}

  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor data = Data(inputs[0].tensor());
    const int axis = Axis(data);
    Tensor inverse = RankSlices(RealParts(data), axis);

    // Each slice's rank becomes its group, which is that rank, or else is numbered on first sight.
    const std::span<int64_t> groups = inverse.values<int64_t>();
    const Shape group_count = {groups.empty() ? 0 : std::ranges::max(groups) + 1};
    Tensor firsts(DType::kInt64, group_count);
    Tensor counts(DType::kInt64, group_count);
    Tensor numbers = UninitializedTensor(DType::kInt64, group_count);
    const std::span<int64_t> first_of_group = firsts.values<int64_t>();
    const std::span<int64_t> count_of_group = counts.values<int64_t>();
    const std::span<int64_t> group_of_rank = numbers.values<int64_t>();
    std::ranges::fill(group_of_rank, -1);
    int64_t seen = 0;
    for (int64_t slice = 0; slice < std::ssize(groups); ++slice) {
      int64_t& group = group_of_rank[groups[slice]];
      if (group < 0) {
        group = sorted_ ? groups[slice] : seen++;
        first_of_group[group] = slice;
      }
      groups[slice] = group;
      ++count_of_group[group];
    }
    numbers = {};
    std::vector<Value> outputs = {TakeSlices(data, axis, Widen<int64_t>(firsts)), firsts, inverse, counts};
    outputs.resize(output_count_);
    return outputs;
  }

 private:
  // For each slice, how many different ones are lexicographically smaller.
  static Tensor RankSlices(const Tensor& data, int axis) {
    const AroundAxis view(data.shape(), axis);
    if (data.size() == 0) return {DType::kInt64, {view.size}};
    const Tensor key_tensor = OrderKeys(data);
    const std::span<const uint64_t> keys = key_tensor.values<uint64_t>();
    Tensor result(DType::kInt64, {view.size});
    const std::span<int64_t> ranks = result.values<int64_t>();
    if (view.outer * view.inner == 1) {
      RankKeys(keys, ranks);
      return result;
    }
    const auto less = [&](int64_t a, int64_t b) {
      for (int64_t row = 0; row < view.outer; ++row) {
        const uint64_t* first = &keys[(row * view.size + a) * view.inner];
        const auto [left, right] = std::mismatch(first, first + view.inner, first + (b - a) * view.inner);
        if (left != first + view.inner) return *left < *right;
      }
      return false;
    };
    const Tensor sorted = SortedPositions(view.size, less, 20 + view.outer * view.inner);
    const std::span<const int64_t> order = sorted.values<int64_t>();
    for (int64_t place = 1; place < view.size; ++place) {
      ranks[order[place]] = ranks[order[place - 1]] + (less(order[place - 1], order[place]) ? 1 : 0);
    }
    return result;
  }

  bool sorted_;
  int output_count_;
};

}  // namespace

void RegisterSelect(Registry& registry) {
  constexpr TypeSet kTypes = kNumericTypes | kBoolType | kStringType | kComplexTypes;
  registry.Add({"TopK", 1, {1, 2}, {2, 2}, kNumericTypes, Parse<TopKOp>});
  registry.Add({"Unique", 11, {}, {1, 4}, kTypes, Parse<UniqueOp>});
}

}  // namespace ortlite
