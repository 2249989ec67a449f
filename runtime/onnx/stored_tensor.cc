#include "runtime/onnx/stored_tensor.h"

#include <utility>

#include "core/error.h"

namespace ortlite {

DataFile::DataFile(std::shared_ptr<const InputFile> file, bool kept)
    : path_(file->path()), version_(file->opened_version()), kept_(kept ? std::move(file) : nullptr) {}

std::shared_ptr<const InputFile> DataFile::Open() const {
  std::shared_ptr<const InputFile> file = kept_ != nullptr ? kept_ : std::make_shared<InputFile>(path_);
  if (file->CurrentVersion() != version_) {
    Fail(ErrorKind::kIo, "{} changed while the model was loading. Load it again once it is complete", Quoted(path_));
  }
  return file;
}

std::shared_ptr<void> DataFile::Mapping() {
  if (mapping_ == nullptr) mapping_ = Open()->Map();
  return mapping_;
}

Tensor WithElements(const Tensor& tensor) {
  const StoredTensor* stored = StoredOf(tensor);
  if (stored == nullptr) return tensor;
  Tensor result = UninitializedTensor(tensor.dtype(), tensor.shape());
  stored->file->Open()->Read(stored->offset, result.byte_size(), result.data());
  return result;
}

}  // namespace ortlite
