#include "runtime/onnx/external_data.h"

#include <algorithm>
#include <filesystem>

#include "core/error.h"
#include "core/system/files.h"

namespace ortlite {
namespace {

namespace fs = std::filesystem;

fs::path RealPathOfData(const std::string& path) {
  try {
    return ToPath(RealPath(path));
  } catch (const Error& error) {
    Fail(ErrorKind::kIo, "cannot open the external data file {}: {}. It belongs beside the model file", Quoted(path),
         error.what());
  }
}

bool Exists(const fs::path& path) { return KindOfFile(path.string()) != FileKind::kMissing; }

bool IsUnder(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// `real_model_folder` holds the model file itself, where `folder` may hold a link to it.
std::string Resolve(const fs::path& folder, const fs::path& real_model_folder, const std::string& location) {
  if (location.empty() || !HasOnlyFileNames(location)) {
    Invalid("the external data location {} is not a file name", Quoted(location));
  }
  const fs::path relative = ToPath(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") {
    Invalid("the external data location {} is absolute or leads outside the model's folder", Quoted(location));
  }

  // A link to a model may stand alone, with the data beside its target.
  const bool beside_target = !Exists(folder / relative) && Exists(real_model_folder / relative);
  const fs::path real = RealPathOfData(((beside_target ? real_model_folder : folder) / relative).string());

  // A model hub's cache links both the model and its data into one folder of blobs.
  if (!IsUnder(real, RealPathOfData(folder.string())) && !IsUnder(real, real_model_folder)) {
    Invalid("the external data location {} is a link to {}, outside the model's folder. Copy the file there",
            Quoted(location), Quoted(real.string()));
  }
  return real.string();
}

}  // namespace

std::shared_ptr<DataFile> ExternalFiles::Find(const std::string& location) {
  constexpr size_t kMostOpenFiles = 16;
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const std::shared_ptr<InputFile> file = Open(location);
  const bool kept = file->in_memory() || files_.size() < kMostOpenFiles;
  return files_[location] = std::make_shared<DataFile>(file, kept);
}

std::shared_ptr<InputFile> ExternalFiles::Open(const std::string& location) const {
  if (given_ == nullptr) {
    const fs::path model = ToPath(model_path_);
    const fs::path folder = model.has_parent_path() ? model.parent_path() : ".";
    return std::make_shared<InputFile>(Resolve(folder, RealPathOfData(model_path_).parent_path(), location));
  }
  // Exporters write "./weights" as well as "weights".
  const std::string plain =
      HasOnlyFileNames(location) ? ToPath(location).lexically_normal().generic_string() : location;
  for (const std::string& name : {location, plain}) {
    const auto found = given_->buffers.find(name);
    if (found != given_->buffers.end()) return std::make_shared<InputFile>(location, found->second);
  }
  if (!given_->folder) {
    Invalid("its data is in the external file {}. A model that comes as bytes needs that as a buffer, or its folder",
            Quoted(location));
  }
  const std::string folder = given_->folder->empty() ? "." : *given_->folder;
  return std::make_shared<InputFile>(Resolve(ToPath(folder), RealPathOfData(folder), location));
}

}  // namespace ortlite
