// What a model's file says about itself.
#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/session.h"

namespace ortlite::onnxruntime {

struct OrtModelMetadata {
  ModelProperties properties;
  std::map<std::string, std::string> entries;
};

void SessionGetModelMetadata(const OrtSession& session, OrtModelMetadata*& metadata) {
  metadata = new OrtModelMetadata{session.model().properties(), session.model().metadata()};
}

void ReleaseModelMetadata(OrtModelMetadata* metadata) noexcept { delete metadata; }

void ModelMetadataGetProducerName(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& text) {
  text = AllocateText(allocator, metadata.properties.producer).release();
}

void ModelMetadataGetGraphName(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& text) {
  text = AllocateText(allocator, metadata.properties.graph_name).release();
}

void ModelMetadataGetDomain(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& text) {
  text = AllocateText(allocator, metadata.properties.domain).release();
}

void ModelMetadataGetDescription(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& text) {
  text = AllocateText(allocator, metadata.properties.description).release();
}

void ModelMetadataGetGraphDescription(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& text) {
  text = AllocateText(allocator, metadata.properties.graph_description).release();
}

void ModelMetadataGetVersion(const OrtModelMetadata& metadata, int64_t& version) {
  version = metadata.properties.version;
}

void ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata& metadata, OrtAllocator& allocator, Text key,
                                          char*& text) {
  const auto found = metadata.entries.find(std::string(key));
  text = found != metadata.entries.end() ? AllocateText(allocator, found->second).release() : nullptr;
}

void ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys,
                                           int64_t& count) {
  std::vector<Allocated<char>> texts;
  for (const auto& [key, value] : metadata.entries) texts.push_back(AllocateText(allocator, key));
  keys = AllocateArray<char*>(allocator, texts.size()).release();
  count = std::ssize(texts);
  for (int64_t index = 0; index < count; ++index) keys[index] = texts[index].release();
}

}  // namespace ortlite::onnxruntime
