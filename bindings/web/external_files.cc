// The one function that the web package needs beyond the C API. A page cannot wait for a download in the middle of
// loading a model, so it asks first which files the model will need.
#include <google/protobuf/arena.h>

#include <set>
#include <string>

#include "bindings/c/handles.h"
#include "runtime/onnx/message_file.h"

namespace ortlite::c_api {
namespace {

class LocationFinder {
 public:
  const std::set<std::string>& locations() const { return locations_; }

  void Visit(const proto::ModelProto& model) {
    Visit(model.graph());
    VisitEach(model.functions());
  }

 private:
  template <typename Message>
  void VisitEach(const google::protobuf::RepeatedPtrField<Message>& messages) {
    for (const Message& message : messages) Visit(message);
  }

  void Visit(const proto::FunctionProto& function) {
    VisitEach(function.node());
    VisitEach(function.attribute_proto());
  }

  void Visit(const proto::GraphProto& graph) {
    VisitEach(graph.initializer());
    VisitEach(graph.sparse_initializer());
    VisitEach(graph.node());
  }

  void Visit(const proto::NodeProto& node) { VisitEach(node.attribute()); }

  void Visit(const proto::AttributeProto& attribute) {
    Visit(attribute.t());
    Visit(attribute.sparse_tensor());
    Visit(attribute.g());
    VisitEach(attribute.tensors());
    VisitEach(attribute.sparse_tensors());
    VisitEach(attribute.graphs());
  }

  void Visit(const proto::SparseTensorProto& tensor) {
    Visit(tensor.values());
    Visit(tensor.indices());
  }

  void Visit(const proto::TensorProto& tensor) {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations_.insert(entry.value());
    }
  }

  std::set<std::string> locations_;
};

}  // namespace

// Makes a tensor of strings: the locations that the model's tensors name, each once.
extern "C" ORTLITE_API OrtliteStatus OrtliteWebExternalFiles(const void* data, size_t bytes, OrtliteValue** locations) {
  return Create(locations, "locations", [&] {
    const auto file = ListOf(static_cast<const std::byte*>(data), bytes, "data");
    google::protobuf::Arena arena;
    proto::ModelProto& model = *proto::ModelProto::default_instance().New(&arena);
    MessageFile(std::make_shared<InputFile>("the model", file)).Parse(model);
    LocationFinder finder;
    finder.Visit(model);
    Tensor names(DType::kString, {std::ssize(finder.locations())});
    std::ranges::copy(finder.locations(), names.values<std::string>().begin());
    return new OrtliteValue(names);
  });
}

}  // namespace ortlite::c_api
