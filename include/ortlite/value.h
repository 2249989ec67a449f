#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite {

enum class ValueKind : uint8_t { kNone, kTensor, kSequence, kMap, kMapSequence };

// What flows through a graph: a tensor, a sequence of tensors, a map, a sequence of maps, or an optional that holds
// nothing. An optional that holds something is that thing.
class ORTLITE_API Value {
 public:
  Value() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a tensor is a value.
  Value(Tensor tensor) : kind_(ValueKind::kTensor), dtype_(tensor.dtype()), tensor_(std::move(tensor)) {}
  // Throws unless every element has type `dtype`.
  Value(DType dtype, std::vector<Tensor> sequence);

  // keys[i] maps to values[i]. Both are on the host, and the keys are int64 or strings. Throws if a key repeats.
  static Value Map(Tensor keys, Tensor values);
  // Maps that have the same keys, as a classifier's probabilities do: in map m, keys[i] maps to values[m][i].
  static Value MapSequence(Tensor keys, Tensor values);

  ValueKind kind() const { return kind_; }
  DType dtype() const { return dtype_; }  // Of a map's values.

  // Each throws if the value is of another kind.
  const Tensor& tensor() const;
  const std::vector<Tensor>& sequence() const;
  const Tensor& map_keys() const;  // Of a map or a sequence of maps.
  const Tensor& map_values() const;

 private:
  friend class SequenceEditor;

  ValueKind kind_ = ValueKind::kNone;
  DType dtype_ = DType::kUndefined;
  Tensor tensor_;
  // A sequence, or a map's keys and values. Copies share it, so it changes only while it has one owner.
  std::shared_ptr<std::vector<Tensor>> sequence_;
};

struct Dimension {
  std::optional<int64_t> size;  // Absent where any size is allowed.
  std::string name;             // "batch"; may be empty.
  std::string denotation;       // "DATA_BATCH"; mostly empty.
};

// An input or output as the model declares it.
struct ValueInfo {
  std::string name;
  ValueKind kind = ValueKind::kTensor;
  bool optional = false;                        // It may be a Value of kind kNone.
  bool has_default = false;                     // An input that need not be fed.
  DType dtype = DType::kUndefined;              // Undefined where the model does not say.
  std::optional<std::vector<Dimension>> shape;  // Absent where even the rank is open.
  DType key_dtype = DType::kUndefined;          // For maps.
  std::string denotation;                       // "IMAGE"; mostly empty.
};

}  // namespace ortlite
