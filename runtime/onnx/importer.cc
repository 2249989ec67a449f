#include "runtime/onnx/importer.h"

#include "core/error.h"
#include "runtime/onnx/foreign_file.h"
#include "runtime/onnx/graph_importer.h"
#include "runtime/onnx/message_file.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {
namespace {

// That of onnx 1.22. The schema that was compiled in may be older or newer than this code.
constexpr int64_t kNewestIrVersion = 13;

void ParseModel(MessageFile& source, proto::ModelProto& model) {
  try {
    source.Parse(model);
    if (!model.has_graph()) {
      Invalid(
          "{} holds no ONNX graph. It is truncated, or another kind of protobuf file such as a tensor or a "
          "TensorFlow model",
          Quoted(source.file().path()));
    }
  } catch (const Error&) {
    RefuseForeignModel(source.file());
    throw;
  }
}

}  // namespace

ImportedModel ImportModel(const std::string& path, FunctionRef<void(std::string_view)> warn) {
  MessageFile source(path);
  proto::ModelProto model;
  ParseModel(source, model);
  if (model.ir_version() > kNewestIrVersion) {
    warn(fmt::format("the model has IR version {}; it is read as version {}, the newest one known", model.ir_version(),
                     kNewestIrVersion));
  }
  TensorReader tensors(source);
  ImportedModel imported = ImportGraph(model, tensors, warn);
  for (const proto::StringStringEntryProto& entry : model.metadata_props()) {
    imported.metadata[entry.key()] = entry.value();
  }
  return imported;
}

}  // namespace ortlite
