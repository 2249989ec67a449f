#include "runtime/onnx/stored_tensor.h"

#include <utility>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "ops/tensor/cast.h"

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

float StoredTensor::At(int64_t position) const {
  constexpr int64_t kGroup = 8;  // So many elements of any width start at a whole byte.
  const int64_t first = position - position % kGroup;
  Tensor group = UninitializedTensor(dtype(), {position - first + 1});
  file_->Open()->Read(offset_ + ByteCount(dtype(), first), group.byte_size(), group.data());
  return Widen<float>(group).back();
}

Tensor StoredTensor::Elements(DType dtype) const {
  Tensor result = UninitializedTensor(this->dtype(), shape());
  file_->Open()->Read(offset_, result.byte_size(), result.data());
  return CastTensor(result, dtype);
}

ByteSource::ByteSource(const Tensor& tensor) {
  if (const StoredTensor* stored = StoredOf(tensor)) {
    file_ = stored->file().Open();
    offset_ = stored->offset();
  } else {
    file_ = std::make_shared<InputFile>("a constant",
                                        std::span(static_cast<const std::byte*>(tensor.data()), tensor.byte_size()));
  }
}

void ByteSource::Read(int64_t offset, int64_t bytes, void* to) const { file_->Read(offset_ + offset, bytes, to); }

}  // namespace ortlite
