#include "bindings/onnxruntime/saving.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "bindings/onnxruntime/key_values.h"

namespace ortlite::onnxruntime {
namespace {

namespace fs = std::filesystem;

void Write(const ModelSource& source, const fs::path& path) {
  std::ofstream file(path, std::ios::binary);
  if (source.path) {
    file << std::ifstream(*source.path, std::ios::binary).rdbuf();
  } else {
    file.write(reinterpret_cast<const char*>(source.bytes.data()), std::ssize(source.bytes));
  }
  file.close();
  const uintmax_t bytes = source.path ? fs::file_size(*source.path) : source.bytes.size();
  if (!file || fs::file_size(path) != bytes) Fail(ErrorKind::kIo, "its folder is missing, read-only or full");
}

void Save(const ModelSource& source, const Model& model, const OrtSessionOptions& options) {
  const fs::path target = fs::weakly_canonical(fs::absolute(options.saved_path));
  const char* format = FindEntry(options.entries, "session.save_model_format");
  if (format != nullptr ? Text(format) == "ORT" : target.extension() == ".ort") Invalid("ortlite writes no ORT format");
  if (!options.initializers.empty() || !model.properties().external_files.empty()) {
    Invalid("some of the model's weights lie outside its file");
  }
  const bool replaces = fs::exists(target);
  if (replaces && !fs::is_regular_file(target)) Invalid("it exists and is not a regular file");
  if (replaces && source.path && fs::equivalent(*source.path, target)) return;

  const fs::path draft = fmt::format("{}.{}.tmp", target.string(), gettid());
  try {
    Write(source, draft);
    if (replaces) fs::permissions(draft, fs::status(target).permissions());
    fs::rename(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace

void SaveOrWarn(const ModelSource& source, const Model& model, const OrtSessionOptions& options,
                const OrtLogger& logger) {
  try {
    Save(source, model, options);
  } catch (const std::exception& error) {
    logger.Log(Severity::kWarning, fmt::format("{} is not written: {}", Quoted(options.saved_path), error.what()));
  }
}

}  // namespace ortlite::onnxruntime
