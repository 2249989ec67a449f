// Tree ensembles. Which way a row turns is a coin's toss to the branch predictor, so a walk has no branches, and
// several go side by side: of neighbouring rows in one tree, or of a lone row in neighbouring trees.
#include <array>

#include "backends/cpu/ml/ml_kernels.h"
#include "backends/cpu/ml/tree_leaves.h"
#include "backends/cpu/ml/tree_nodes.h"
#include "core/backend/weight_cache.h"
#include "core/system/interruption.h"
#include "ops/ml/lists.h"

namespace ortlite::cpu {
namespace {

// Asking whether all walks have ended costs a wrong guess, which is more than these steps would.
constexpr int kBlindSteps = 6;
constexpr int kLongWalk = 256;

// Walks from the nodes `from` for at most `depth` steps, and gives the payloads. With `kRows`, each walk has a root in
// common and keys of its own; else a root of its own and the first walk's keys.
template <bool kRows, bool kMasks, typename Key>
void Walk(const typename TreeNodes<Key>::Node* nodes, const uint32_t* from, int depth, const Key* keys,
          int32_t* payloads) {
  size_t at[kWalks];
#pragma GCC unroll 16
  for (int walk = 0; walk < kWalks; ++walk) at[walk] = from[kRows ? 0 : walk];
  for (int step = 1; step <= depth; ++step) {
#pragma GCC unroll 16
    for (int walk = 0; walk < kWalks; ++walk) {
      const auto& node = nodes[at[walk]];
      Key key = (keys + (kRows ? walk : 0))[node.column];
      if constexpr (kMasks) key &= static_cast<Key>(node.mask_or_payload);
      at[walk] = size_t{node.first} + (key > node.threshold ? 1 : 0);
    }
    if (step < kBlindSteps) continue;
    Key common = TreeNodes<Key>::kLeaf;
#pragma GCC unroll 16
    for (const size_t place : at) common &= nodes[place].threshold;
    if (common == TreeNodes<Key>::kLeaf) break;
  }
#pragma GCC unroll 16
  for (int walk = 0; walk < kWalks; ++walk) payloads[walk] = nodes[at[walk]].mask_or_payload;
}

// Writes the keys [columns, kWalks] of `kCount` rows from `row` on.
template <typename Feature, int kCount>
void MakeKeys(const TreeNodes<KeyFor<Feature>>& table, const void* features, int64_t row, int64_t pitch,
              KeyFor<Feature>* keys) {
  using Key = KeyFor<Feature>;
  const Feature* rows = static_cast<const Feature*>(features) + row * pitch;
  Key* to = keys;
  for (const auto [feature, missing] : table.columns) {
    std::array<Feature, kCount> values;
#pragma GCC unroll 16
    for (int walk = 0; walk < kCount; ++walk) values[walk] = rows[walk * pitch + feature];
    for (int walk = 0; walk < kCount; ++walk) to[walk] = KeyOf(values[walk], missing);
    to += kWalks;
  }
  for (const auto& [column, categories] : table.categories) {
    Key* own = keys + size_t{column} * kWalks;
    std::array<Key, kCount> bits{};
    Key bit = 1;
    for (const Key category : categories) {
      for (int walk = 0; walk < kCount; ++walk) bits[walk] |= bit & (0 - static_cast<Key>(own[walk] == category));
      bit <<= 1;
    }
    std::ranges::copy(bits, own);
  }
}

struct PackedForestKey {
  DType features;

  bool operator==(const PackedForestKey&) const = default;
};

// What serves every number of rows.
template <typename Key>
struct PackedForest {
  using KeyMaker = void(const TreeNodes<Key>&, const void*, int64_t, int64_t, Key*);

  std::unique_ptr<const TreeLeaves> leaves;
  TreeNodes<Key> table;
  KeyMaker* make_keys_of_row;
  KeyMaker* make_keys_of_group;
};

template <typename Feature>
std::shared_ptr<void> Pack(const Forest& forest, DType scores) {
  std::vector<int32_t> payloads;
  auto packed = std::make_shared<PackedForest<KeyFor<Feature>>>();
  packed->leaves = (scores == DType::kFloat64 ? TreeLeaves::Make<double> : TreeLeaves::Make<float>)(forest, payloads);
  packed->table = LayOutNodes<Feature>(forest, payloads);
  packed->make_keys_of_row = MakeKeys<Feature, 1>;
  packed->make_keys_of_group = MakeKeys<Feature, kWalks>;
  return packed;
}

template <typename Key, bool kMasks>
class ForestKernel final : public Kernel {
 public:
  ForestKernel(std::shared_ptr<const Forest> forest, std::shared_ptr<const PackedForest<Key>> packed,
               const Operand& features)
      : forest_(std::move(forest)),
        packed_(std::move(packed)),
        table_(packed_->table),
        leaves_(*packed_->leaves),
        trees_(std::ssize(forest_->roots)),
        rows_(TableOf(features.shape()).rows),
        pitch_(features.strides[0]),
        group_keys_(std::ssize(table_.columns) * kWalks) {
    const int64_t group_bytes = group_keys_ * int64_t{sizeof(Key)} + leaves_.bytes_per_row() * kWalks;
    block_groups_ = std::clamp<int64_t>(kBlockBytes / group_bytes, 1, kMostGroups);
    const int64_t groups = std::min(block_groups_, rows_ / kWalks);
    ScratchLayout block;
    block_ = AddParts(block, groups, groups * kWalks, kTreesAtOnce * groups * kWalks);
    ScratchLayout row;
    row_ = AddParts(row, 1, 1, std::ssize(table_.roots));
    info_.worker_scratch_bytes = block.bytes();
    info_.scratch_bytes = row.bytes();
    info_.name = fmt::format("trees {}{}", Name(features.dtype()), kMasks ? " categories" : "");
  }

  void Run(const KernelContext& context) const override {
    const int64_t groups = rows_ / kWalks;
    const int64_t cycles = kWalks * (forest_->steps + 2 * trees_ + 2 * forest_->targets()) + group_keys_;
    context.threads().ParallelFor(groups, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t group = begin; group < end; group += block_groups_)
        RunBlock(context, group, std::min(block_groups_, end - group), context.scratch_of(worker));
    });
    for (int64_t row = groups * kWalks; row < rows_; ++row) RunRow(context, row);
  }

 private:
  // A block's keys and totals stay in the first-level cache, and each tree is fetched once for all its rows.
  static constexpr int64_t kBlockBytes = 24 << 10;
  static constexpr int64_t kMostGroups = 16;
  static constexpr int64_t kTreesAtOnce = 4;

  struct Parts {
    ScratchLayout::Part<Key> keys;
    ScratchLayout::Part<std::byte> totals;
    ScratchLayout::Part<int32_t> payloads;
  };

  Parts AddParts(ScratchLayout& layout, int64_t groups, int64_t rows, int64_t payloads) const {
    return {layout.Add<Key>(groups * group_keys_), layout.Add<std::byte>(rows * leaves_.bytes_per_row()),
            layout.Add<int32_t>(payloads)};
  }

  void RunBlock(const KernelContext& context, int64_t first_group, int64_t groups, std::byte* scratch) const {
    Key* keys = block_.keys.In(scratch);
    std::byte* totals = block_.totals.In(scratch);
    const int64_t rows = groups * kWalks;
    for (int64_t group = 0; group < groups; ++group)
      packed_->make_keys_of_group(table_, context.inputs[0], (first_group + group) * kWalks, pitch_,
                                  keys + group * group_keys_);
    leaves_.Start(rows, totals);
    for (int64_t first = 0; first < trees_; first += kTreesAtOnce) {
      const int64_t count = std::min(kTreesAtOnce, trees_ - first);
      int32_t* payloads = block_.payloads.In(scratch);
      for (int64_t tree = first; tree < first + count; ++tree, payloads += rows) WalkTree(tree, groups, keys, payloads);
      leaves_.Add(first, count, rows, block_.payloads.In(scratch), totals);
    }
    leaves_.Finish(rows, totals, context.outputs[0], first_group * kWalks);
  }

  // On its own, so that the walks have all registers.
  [[gnu::noinline]] void WalkTree(int64_t tree, int64_t groups, const Key* keys, int32_t* payloads) const {
    const int depth = table_.depths[tree];
    if (depth > kLongWalk) CountWork(groups * kWalks * depth);
    const uint32_t root = table_.roots[tree];
    const auto* nodes = table_.nodes.data();
    for (int64_t group = 0; group < groups; ++group)
      Walk<true, kMasks>(nodes, &root, depth, keys + group * group_keys_, payloads + group * kWalks);
  }

  void RunRow(const KernelContext& context, int64_t row) const {
    Key* keys = row_.keys.In(context.scratch);
    int32_t* payloads = row_.payloads.In(context.scratch);
    std::byte* totals = row_.totals.In(context.scratch);
    packed_->make_keys_of_row(table_, context.inputs[0], row, pitch_, keys);
    // The cost is understated: most walks end early, and fetching the payloads from other cores takes time too.
    const int64_t groups = CeilDiv(trees_, kWalks);
    const int64_t cycles = 1 + forest_->steps / std::max<int64_t>(2 * groups, 1);
    context.threads().ParallelFor(groups, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t tree = begin * kWalks; tree < end * kWalks; tree += kWalks) {
        const int depth = std::ranges::max(std::span(table_.depths).subspan(tree, kWalks));
        Walk<false, kMasks>(table_.nodes.data(), &table_.roots[tree], depth, keys, payloads + tree);
      }
    });
    leaves_.Start(1, totals);
    leaves_.Add(0, trees_, 1, payloads, totals);
    leaves_.Finish(1, totals, context.outputs[0], row);
  }

  std::shared_ptr<const Forest> forest_;
  std::shared_ptr<const PackedForest<Key>> packed_;
  const TreeNodes<Key>& table_;
  const TreeLeaves& leaves_;
  int64_t trees_;
  int64_t rows_;
  int64_t pitch_;
  int64_t group_keys_;  // A group is kWalks rows.
  int64_t block_groups_;
  Parts block_;
  Parts row_;
};

template <typename Feature>
std::unique_ptr<Kernel> Prepare(const std::shared_ptr<const Forest>& forest, const Operands& operands,
                                WeightCache& cache) {
  using Key = KeyFor<Feature>;
  const auto packed = std::static_pointer_cast<const PackedForest<Key>>(
      cache.Get(std::const_pointer_cast<Forest>(forest), forest.get(), FormKey(PackedForestKey{kDTypeOf<Feature>}),
                [&] { return Pack<Feature>(*forest, operands.outputs[0].dtype()); }));
  if (packed->table.categories.empty())
    return std::make_unique<ForestKernel<Key, false>>(forest, packed, operands.inputs[0]);
  return std::make_unique<ForestKernel<Key, true>>(forest, packed, operands.inputs[0]);
}

}  // namespace

std::optional<Offer> ConsiderForest(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const auto* trees = As<ForestOp>(op);
  if (trees == nullptr) return std::nullopt;
  const DType dtype = operands.inputs[0].dtype();
  auto* prepare = dtype == DType::kFloat32   ? Prepare<float>
                  : dtype == DType::kFloat64 ? Prepare<double>
                  : dtype == DType::kInt32   ? Prepare<int32_t>
                                             : Prepare<int64_t>;
  return Offer{
      {LayoutNeed::UnitStride(RowMajorOrder(operands.inputs[0].rank()))},
      {LayoutNeed::Dense(RowMajorOrder(2))},
      {},
      [trees, prepare](const Operands& placed, WeightCache& cache) { return prepare(trees->forest(), placed, cache); }};
}

}  // namespace ortlite::cpu
