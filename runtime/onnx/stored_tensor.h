// Large tensors, which the importer leaves in their files until it is known in what form they are wanted.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/elements.h"
#include "core/platform.h"

namespace ortlite {

// Smaller tensors are read at once, and held as they are.
inline constexpr int64_t kLargeTensorBytes = 16 << 10;

// A file with tensors in it, as it was when the load first met it.
class DataFile {
 public:
  // Only a file that is `kept` stays open: a model may have one for each of thousands of tensors.
  DataFile(std::shared_ptr<const InputFile> file, bool kept);

  // Both throw if the file has changed.
  std::shared_ptr<const InputFile> Open() const;
  void RequireUnchanged() const { Open(); }

  // All tensors of the file share one mapping. Null if there can be none.
  std::shared_ptr<void> Mapping();

 private:
  std::string path_;
  FileVersion version_;
  std::shared_ptr<const InputFile> kept_;
  std::shared_ptr<void> mapping_;
};

struct StoredTensor {
  std::shared_ptr<DataFile> file;
  int64_t offset = 0;
};

// An imported graph holds it as a placeholder that owns it, until LoadWeights has replaced all of those.
inline Tensor AsTensor(StoredTensor stored, const TensorType& type) {
  return Tensor::Borrow(type.dtype, type.shape, nullptr, Device::kCpu,
                        std::make_shared<StoredTensor>(std::move(stored)));
}

inline const StoredTensor* StoredOf(const Tensor& tensor) {
  return HasElements(tensor) ? nullptr : static_cast<const StoredTensor*>(tensor.owner().get());
}

// `tensor` itself if it has its elements.
Tensor WithElements(const Tensor& tensor);

}  // namespace ortlite
