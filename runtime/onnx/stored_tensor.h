// Large tensors, which the importer leaves in their files until it is known in what form they are wanted.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core/backend/weight.h"
#include "core/system/platform.h"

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

// An imported graph has these, until LoadWeights has replaced them all.
class StoredTensor final : public Weight {
 public:
  StoredTensor(TensorType type, std::shared_ptr<DataFile> file, int64_t offset)
      : Weight(std::move(type)), file_(std::move(file)), offset_(offset) {}

  DataFile& file() const { return *file_; }
  int64_t offset() const { return offset_; }

  float At(int64_t position) const override;
  Tensor Elements(DType dtype) const override;

 private:
  std::shared_ptr<DataFile> file_;
  int64_t offset_;
};

inline const StoredTensor* StoredOf(const Tensor& tensor) {
  return dynamic_cast<const StoredTensor*>(WeightOf(tensor).get());
}

// Reads the bytes of a tensor that is stored or has elements. It keeps the file open, and the tensor must outlive it.
class ByteSource {
 public:
  explicit ByteSource(const Tensor& tensor);

  void Read(int64_t offset, int64_t bytes, void* to) const;

 private:
  std::shared_ptr<const InputFile> file_;
  int64_t offset_ = 0;
};

// Equal for all the values that hold one constant.
using ConstantIdentity = std::pair<const void*, Shape>;

inline ConstantIdentity IdentityOf(const Tensor& tensor) {
  return {HasElements(tensor) ? tensor.data() : tensor.owner().get(), tensor.shape()};
}

}  // namespace ortlite
