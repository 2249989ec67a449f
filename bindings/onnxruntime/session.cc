// What a session tells of itself.
#include "bindings/onnxruntime/session.h"

#include <algorithm>
#include <utility>

#include "bindings/onnxruntime/allocators.h"
#include "bindings/onnxruntime/types.h"
#include "runtime/bound_inputs.h"

namespace ortlite::onnxruntime {
namespace {

// Until then, every weight had to be listed as an input.
constexpr int64_t kFirstIrWithOverridableInitializers = 4;

// Overrides change only what clients are told. Runs are planned for the shapes that they get.
void OverrideSizes(ValueInfo& value, const std::map<std::string, int64_t>& sizes, std::string Dimension::*key) {
  if (!value.shape) return;
  for (Dimension& dimension : *value.shape) {
    const auto found = sizes.find(dimension.*key);
    if (found != sizes.end() && !dimension.size && !found->first.empty()) dimension.size = found->second;
  }
}

const std::vector<ValueInfo>& InferredOutputs(const OrtSession& session) {
  std::call_once(session.infers_outputs, [&] {
    session.inferred_outputs = session.model().InferOutputs();
    for (ValueInfo& output : session.inferred_outputs) OverrideSizes(output, session.sizes_by_name, &Dimension::name);
  });
  return session.inferred_outputs;
}

void ListMemories(const OrtSession& session, const std::vector<ValueInfo>& values, const OrtMemoryInfo** memories,
                  size_t count) {
  if (count != values.size()) Invalid("there is room for {} answers, but {} are needed", count, values.size());
  std::ranges::transform(values, ListOf(memories, count, "the answers").begin(), [&](const ValueInfo& value) {
    return value.kind == ValueKind::kTensor && value.dtype != DType::kString ? &session.memory : &session.host_memory;
  });
}

}  // namespace

OrtSession::OrtSession(const Model& model, int threads, const OrtSessionOptions& options, OrtLogger logger,
                       std::chrono::nanoseconds load_time)
    : sessions(model, {.threads = threads}),
      logger(std::move(logger)),
      cuda(options.cuda),
      memory(cuda ? OrtMemoryInfo::OfCuda(cuda->device_id) : OrtMemoryInfo()),
      sizes_by_name(options.sizes_by_name),
      profile(options.profile_prefix, load_time) {
  if (cuda) inputs_copied_when_bound = InputsCopiedWhenBound(model);
  for (ValueInfo input : model.inputs()) {
    OverrideSizes(input, options.sizes_by_denotation, &Dimension::denotation);
    OverrideSizes(input, options.sizes_by_name, &Dimension::name);
    // An output that shares a dimension's name shares its size.
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (dimension.size) sizes_by_name.emplace(dimension.name, *dimension.size);
    }
    if (!input.has_default) {
      inputs.push_back(std::move(input));
    } else if (model.properties().ir_version >= kFirstIrWithOverridableInitializers) {
      overridable_initializers.push_back(std::move(input));
    }
  }
}

std::string OrtSession::EndProfile() {
  return profile.End([&](std::string_view warning) { logger.Log(Severity::kWarning, warning); });
}

void SessionGetInputCount(const OrtSession& session, size_t& count) { count = session.inputs.size(); }
void SessionGetOutputCount(const OrtSession& session, size_t& count) { count = session.model().outputs().size(); }

void SessionGetOverridableInitializerCount(const OrtSession& session, size_t& count) {
  count = session.overridable_initializers.size();
}

void SessionGetInputName(const OrtSession& session, size_t index, OrtAllocator& allocator, char*& name) {
  name = AllocateText(allocator, ItemAt(session.inputs, index, "input").name).release();
}

void SessionGetOutputName(const OrtSession& session, size_t index, OrtAllocator& allocator, char*& name) {
  name = AllocateText(allocator, ItemAt(session.model().outputs(), index, "output").name).release();
}

void SessionGetOverridableInitializerName(const OrtSession& session, size_t index, OrtAllocator& allocator,
                                          char*& name) {
  name = AllocateText(allocator, ItemAt(session.overridable_initializers, index, "initializer").name).release();
}

void SessionGetInputTypeInfo(const OrtSession& session, size_t index, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(DescribeType(ItemAt(session.inputs, index, "input")));
}

void SessionGetOutputTypeInfo(const OrtSession& session, size_t index, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(DescribeType(ItemAt(InferredOutputs(session), index, "output")));
}

void SessionGetOverridableInitializerTypeInfo(const OrtSession& session, size_t index, OrtTypeInfo*& type) {
  type = new OrtTypeInfo(DescribeType(ItemAt(session.overridable_initializers, index, "initializer")));
}

void SessionGetMemoryInfoForInputs(const OrtSession& session, const OrtMemoryInfo** memories, size_t count) {
  ListMemories(session, session.inputs, memories, count);
}

void SessionGetMemoryInfoForOutputs(const OrtSession& session, const OrtMemoryInfo** memories, size_t count) {
  ListMemories(session, session.model().outputs(), memories, count);
}

void CreateAllocator(const OrtSession& session, const OrtMemoryInfo& memory, OrtAllocator*& allocator) {
  if (memory.device != DeviceType::kCpu && (!session.cuda || session.cuda->device_id != memory.device_id)) {
    Invalid("the session does not run on the device of the memory {}", Quoted(memory.name));
  }
  allocator = NewAllocator(memory);
}

void SessionEndProfiling(OrtSession& session, OrtAllocator& allocator, char*& path) {
  path = AllocateText(allocator, session.EndProfile()).release();
}

void SessionGetProfilingStartTimeNs(const OrtSession& session, uint64_t& nanoseconds) {
  nanoseconds = session.profile.start_nanoseconds();
}

}  // namespace ortlite::onnxruntime
