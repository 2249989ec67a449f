// A forest's splits in the one form that a walk without branches needs.
//
// A row's features first become *keys*: unsigned integers that are ordered as the features are. Every comparison, of
// any type with any threshold, is then exactly "key > threshold" for some key, perhaps with the children exchanged. A
// *column* of keys is a feature whose NaN is the lowest key, or the highest, or one that has a bit for each of up to 32
// categories. A node tests for a set of those with a mask.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "ops/ml/forest.h"

namespace ortlite::cpu {

// So many walks go side by side, to hide each other's waits for memory.
inline constexpr int kWalks = 8;

template <typename Feature>
using KeyFor = std::conditional_t<sizeof(Feature) == sizeof(uint32_t), uint32_t, uint64_t>;

// Neighbouring values have neighbouring keys, and both zeros one. NaN gets `missing`.
template <typename Feature>
KeyFor<Feature> KeyOf(Feature value, KeyFor<Feature> missing) {
  using Key = KeyFor<Feature>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  const Key bits = std::bit_cast<Key>(value);
  if constexpr (std::is_integral_v<Feature>) {
    return bits ^ kSign;
  } else {
    const Key magnitude = bits & ~kSign;
    const Key negative = 0 - (bits >> (8 * sizeof(Key) - 1));
    const Key is_missing = 0 - static_cast<Key>(value != value);  // NOLINT(misc-redundant-expression): NaN.
    return ((kSign + (magnitude ^ negative) - negative) & ~is_missing) | (missing & is_missing);
  }
}

template <typename Key>
struct TreeNodes {
  // The next node is nodes[first + ((keys[column] & mask) > threshold)]. A leaf leads to itself, so walks of different
  // lengths can go in step. Children are neighbours, and a shared child is a copy that has the same children.
  //   x0 <= 5 ? (x1 <= 7 ? A : B) : C      0: leaf A   1: leaf B   2: x1 > 7, first 0   3: leaf C   4: x0 > 5, first 2
  struct Node {
    Key threshold = kLeaf;
    uint32_t column = 0;  // Times kWalks, which is where its keys start.
    uint32_t first = 0;
    int32_t mask_or_payload = -1;  // A leaf's payload is as TreeLeaves gave it.
  };
  static constexpr Key kLeaf = std::numeric_limits<Key>::max();
  static_assert(sizeof(Node) == 8 + 2 * sizeof(Key));

  struct Column {
    int32_t feature = 0;
    Key missing = 0;
  };
  struct CategoryColumn {
    uint32_t column = 0;
    std::vector<Key> keys;  // By bit.
  };

  std::vector<Node> nodes;
  std::vector<uint32_t> roots;  // Padded with leaves to a multiple of kWalks.
  std::vector<int32_t> depths;  // Likewise.
  std::vector<Column> columns;
  std::vector<CategoryColumn> categories;  // Without any, no mask matters.
};

// `payloads` are by leaf.
template <typename Feature>
TreeNodes<KeyFor<Feature>> LayOutNodes(const Forest& forest, std::span<const int32_t> payloads);

}  // namespace ortlite::cpu
