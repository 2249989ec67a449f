#include "runtime/onnx/importer.h"

#include <google/protobuf/arena.h>

#include <algorithm>

#include "core/error.h"
#include "runtime/onnx/foreign_file.h"
#include "runtime/onnx/graph_importer.h"
#include "runtime/onnx/message_file.h"
#include "runtime/onnx/operator_lookup.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {
namespace {

// That of onnx 1.24. The schema that was compiled in may be older or newer than this code.
constexpr int64_t kNewestIrVersion = 14;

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

ModelProperties PropertiesOf(const proto::ModelProto& model) {
  ModelProperties properties{.ir_version = model.ir_version(),
                             .producer = model.producer_name(),
                             .producer_version = model.producer_version(),
                             .domain = model.domain(),
                             .version = model.model_version(),
                             .description = model.doc_string(),
                             .graph_name = model.graph().name(),
                             .graph_description = model.graph().doc_string()};
  for (const proto::OperatorSetIdProto& import : model.opset_import()) {
    int64_t& version = properties.opsets[std::string(CanonicalDomain(import.domain()))];
    version = std::max(version, import.version());
  }
  return properties;
}

ImportedModel Import(MessageFile& source, ExternalFiles& external, const ImportOptions& options) {
  const CustomOperators custom(options.operators);
  // The generated parser leaks when an allocation fails, unless an arena owns what it has made.
  google::protobuf::Arena arena;
  proto::ModelProto& model = *proto::ModelProto::default_instance().New(&arena);
  ParseModel(source, model);
  if (model.ir_version() > kNewestIrVersion) {
    options.warn(fmt::format("the model has IR version {}; it is read as version {}, the newest one known",
                             model.ir_version(), kNewestIrVersion));
  }
  TensorReader tensors(source, external);
  ImportedModel imported = ImportGraph(model, custom, tensors, options);
  imported.properties = PropertiesOf(model);
  for (const auto& [location, data] : external.files()) imported.properties.external_files.push_back(location);
  for (const proto::StringStringEntryProto& entry : model.metadata_props()) {
    imported.metadata[entry.key()] = entry.value();
  }
  return imported;
}

}  // namespace

ImportedModel ImportModel(std::shared_ptr<const InputFile> file, const ImportOptions& options) {
  MessageFile source(std::move(file));
  ExternalFiles external =
      options.external != nullptr ? ExternalFiles(*options.external) : ExternalFiles(source.file().path());
  const auto require_unchanged = [&] {
    source.data()->RequireUnchanged();
    for (const auto& [location, data] : external.files()) data->RequireUnchanged();
  };
  ImportedModel imported;
  try {
    imported = Import(source, external, options);
    options.load_weights(imported.graph);
  } catch (const Error&) {
    require_unchanged();  // A file that is being written fails in any way.
    throw;
  }
  require_unchanged();
  return imported;
}

}  // namespace ortlite
