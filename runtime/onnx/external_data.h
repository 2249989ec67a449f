// Tensors whose bytes lie in files beside the model, or in the caller's buffers.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "ortlite/model.h"
#include "runtime/onnx/stored_tensor.h"

namespace ortlite {

class ExternalFiles {
 public:
  explicit ExternalFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  // For a model that comes as bytes. `given` must outlive this.
  explicit ExternalFiles(const ExternalData& given) : given_(&given) {}

  // Throws if `location` is missing, or leads outside the model's folder.
  std::shared_ptr<DataFile> Find(const std::string& location);

  // Those found so far, by location.
  const std::map<std::string, std::shared_ptr<DataFile>>& files() const { return files_; }

 private:
  std::shared_ptr<InputFile> Open(const std::string& location) const;

  std::string model_path_;
  const ExternalData* given_ = nullptr;
  std::map<std::string, std::shared_ptr<DataFile>> files_;
};

}  // namespace ortlite
