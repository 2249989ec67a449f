// Tensors whose bytes lie in files beside the model, or in the caller's buffers.
#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/platform.h"
#include "ortlite/model.h"

namespace ortlite {

class ExternalFiles {
 public:
  explicit ExternalFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  // For a model that comes as bytes. `given` must outlive this.
  explicit ExternalFiles(const ExternalData& given) : given_(&given) {}

  // Opens `location`, unless it leads outside the model's folder. The result lasts until the next call.
  const InputFile& Open(const std::string& location);

  // Those opened so far, each once.
  const std::vector<std::string>& locations() const { return locations_; }

 private:
  std::unique_ptr<InputFile> OpenGiven(const std::string& location) const;

  std::string model_path_;
  const ExternalData* given_ = nullptr;
  std::vector<std::string> locations_;
  std::unordered_set<std::string> seen_;
  // Only the latest stays open: a model may have a file for each of thousands of tensors.
  std::string open_location_;
  std::unique_ptr<InputFile> open_file_;
};

}  // namespace ortlite
