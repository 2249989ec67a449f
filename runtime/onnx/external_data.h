// Tensors whose bytes lie in files beside the model.
#pragma once

#include <memory>
#include <string>

#include "core/platform.h"

namespace ortlite {

class ExternalFiles {
 public:
  explicit ExternalFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  // Opens `location`, unless it leads outside the model's folder. The result lasts until the next call.
  const InputFile& Open(const std::string& location);

 private:
  std::string model_path_;
  // Only the latest stays open: a model may have a file for each of thousands of tensors.
  std::string open_location_;
  std::unique_ptr<InputFile> open_file_;
};

}  // namespace ortlite
