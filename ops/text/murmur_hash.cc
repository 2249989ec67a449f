// com.microsoft's MurmurHash3, with which scikit-learn's FeatureHasher is converted.
#include <bit>
#include <cstring>
#include <string>

#include "ops/registry.h"

namespace ortlite {
namespace {

// Appleby's MurmurHash3 of 32 bits, on a little-endian machine.
uint32_t Hash(std::string_view bytes, uint32_t seed) {
  const auto scrambled = [&](size_t first, size_t count) {
    uint32_t word = 0;
    if (count > 0) std::memcpy(&word, bytes.data() + first, count);
    return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
  };
  uint32_t hash = seed;
  const size_t whole = bytes.size() / 4 * 4;
  for (size_t first = 0; first < whole; first += 4) hash = std::rotl(hash ^ scrambled(first, 4), 13) * 5 + 0xe6546b64U;
  hash ^= scrambled(whole, bytes.size() - whole) ^ static_cast<uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16);
}

class MurmurHashOp final : public TensorOp {
 public:
  explicit MurmurHashOp(NodeDef& node)
      : seed_(static_cast<uint32_t>(node.GetInt("seed", 0))), positive_(node.GetBool("positive", true)) {}

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{positive_ ? DType::kUint32 : DType::kInt32, inputs[0].shape()}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    auto* hashes = static_cast<uint32_t*>(outputs[0].data());
    if (inputs[0].dtype() == DType::kString) {
      for (const std::string& text : inputs[0].values<std::string>()) *hashes++ = Hash(text, seed_);
      return;
    }
    const size_t width = BitWidth(inputs[0].dtype()) / 8;
    const auto* bytes = static_cast<const char*>(inputs[0].data());
    for (int64_t index = 0; index < inputs[0].size(); ++index)
      hashes[index] = Hash({bytes + index * width, width}, seed_);
  }

 private:
  uint32_t seed_;
  bool positive_;
};

}  // namespace

void RegisterMurmurHash(Registry& registry) {
  constexpr TypeSet kTypes =
      kIndexTypes | kStringType | TypeSet{DType::kUint32, DType::kUint64, DType::kFloat32, DType::kFloat64};
  registry.Add({"MurmurHash3", 1, {}, {}, kTypes, Parse<MurmurHashOp>, kMicrosoftDomain});
}

}  // namespace ortlite
