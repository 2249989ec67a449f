#include "bindings/onnxruntime/saving.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "bindings/onnxruntime/key_values.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "core/system/process.h"

namespace ortlite::onnxruntime {
namespace {

void Copy(const InputFile& from, OutputFile& to) {
  std::vector<std::byte> block(1 << 20);
  for (int64_t done = 0; done < from.size(); done += std::ssize(block)) {
    block.resize(std::min<int64_t>(std::ssize(block), from.size() - done));
    from.Read(done, std::ssize(block), block.data());
    to.Write(block);
  }
}

void Save(const ModelSource& source, const Model& model, const OrtSessionOptions& options) {
  const FileKind replaced = KindOfFile(options.saved_path);
  const std::string target = replaced == FileKind::kRegular ? RealPath(options.saved_path) : options.saved_path;
  const char* format = FindEntry(options.entries, "session.save_model_format");
  if (format != nullptr ? Text(format) == "ORT" : target.ends_with(".ort")) Invalid("ortlite writes no ORT format");
  if (!options.initializers.empty() || !model.properties().external_files.empty()) {
    Invalid("some of the model's weights lie outside its file");
  }
  if (replaced == FileKind::kOther) Invalid("it exists and is not a regular file");
  if (source.path && RealPath(*source.path) == target) return;

  const auto now = std::chrono::system_clock::now().time_since_epoch();
  OutputFile draft(fmt::format("{}.{}.{:x}.tmp", target, ThreadId(), now.count()));
  if (source.path) {
    Copy(InputFile(*source.path), draft);
  } else {
    draft.Write(source.bytes);
  }
  draft.FinishAs(target);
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
