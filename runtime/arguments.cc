#include "runtime/arguments.h"

#include <algorithm>
#include <tuple>

#include "core/tensor/elements.h"
#include "core/tensor/value_parts.h"
#include "runtime/devices.h"
#include "runtime/lenient_inputs.h"
#include "runtime/places.h"

namespace ortlite {
namespace {

std::string ToString(const std::vector<Dimension>& dimensions) {
  std::string text;
  for (const Dimension& dimension : dimensions) {
    if (!text.empty()) text += ',';
    text +=
        dimension.size ? std::to_string(*dimension.size) : (dimension.name.empty() ? "?" : Printable(dimension.name));
  }
  return '[' + text + ']';
}

void CheckShape(const ValueInfo& declared, const Shape& shape) {
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  if (declared.shape && !std::ranges::equal(*declared.shape, shape, fits)) {
    if (declared.shape->empty() && LenientInputsScope::Current().open_scalars) return;
    Invalid("the input {} has the shape {}, but the model expects {}", Quoted(declared.name), ortlite::ToString(shape),
            ToString(*declared.shape));
  }
}

}  // namespace

Arguments::Arguments(const ImportedModel& model, const Backend& backend)
    : graph_(model.graph), declared_inputs_(model.inputs), declared_outputs_(model.outputs), backend_(backend) {
  for (size_t index = 0; index < declared_inputs_.size(); ++index) {
    if (!declared_inputs_[index].has_default) required_.push_back(index);
  }
}

bool Arguments::MayBeMissing(size_t input) {
  if (declared_inputs_[input].optional) return true;
  if (!LenientInputsScope::Current().optional_unread) return false;
  if (is_read_.empty()) {
    is_read_.resize(graph_.values.size());
    for (const ValueId value : graph_.outputs) is_read_[value] = true;
    for (const Node& node : graph_.nodes) {
      for (const ValueId value : node.inputs) {
        if (value != kNoValue) is_read_[value] = true;
      }
    }
  }
  return !is_read_[graph_.inputs[input]];
}

void Arguments::BindInputs(const std::vector<NamedValue>& given) {
  static const Value absent;
  matched_.assign(declared_inputs_.size(), nullptr);
  fed_.assign(declared_inputs_.size(), false);
  for (size_t position = 0; position < given.size(); ++position) {
    const size_t index = FindInput(given[position].name, position);
    if (matched_[index] != nullptr) Invalid("the input {} is given twice", Quoted(declared_inputs_[index].name));
    CheckInput(declared_inputs_[index], given[position].value);
    matched_[index] = &given[position].value;
  }
  for (size_t index = 0; index < declared_inputs_.size(); ++index) {
    const ValueInfo& declared = declared_inputs_[index];
    if (matched_[index] == nullptr && declared.has_default) continue;
    if (matched_[index] == nullptr && !MayBeMissing(index)) Invalid("the input {} is missing", Quoted(declared.name));
    fed_[index] = true;
    inputs_.push_back(matched_[index] == nullptr ? &absent : matched_[index]);
  }
}

size_t Arguments::FindInput(const std::string& name, size_t position) {
  if (position < required_.size() && (name.empty() || name == declared_inputs_[required_[position]].name)) {
    return required_[position];
  }
  for (size_t index = input_by_name_.size(); index < declared_inputs_.size(); ++index) {
    input_by_name_.emplace(declared_inputs_[index].name, index);
  }
  if (const auto found = input_by_name_.find(name); found != input_by_name_.end()) return found->second;
  std::string names;
  for (const size_t index : required_) names += (names.empty() ? "" : ", ") + Quoted(declared_inputs_[index].name);
  Invalid("the model has no input {}; it takes {}",
          name.empty() ? fmt::format("at position {}", position) : Quoted(name), names.empty() ? "none" : names);
}

void Arguments::CheckInput(const ValueInfo& declared, const Value& value) {
  if (value.kind() == ValueKind::kNone && declared.optional) return;
  if (value.kind() != declared.kind) Invalid("the input {} must be {}", Quoted(declared.name), KindName(declared.kind));
  if (HoldsMaps(value.kind()) && value.map_keys().dtype() != declared.key_dtype) {
    Invalid("the keys of the input {} are {}, but the model expects {}", Quoted(declared.name),
            Name(value.map_keys().dtype()), Name(declared.key_dtype));
  }
  if (declared.dtype != DType::kUndefined && value.dtype() != declared.dtype) {
    Invalid("the input {} is {}, but the model expects {}", Quoted(declared.name), Name(value.dtype()),
            Name(declared.dtype));
  }
  for (const Tensor& tensor : TensorsOf(value)) CheckReachable("input", declared.name, tensor);
  if (value.kind() == ValueKind::kTensor) CheckShape(declared, value.tensor().shape());
}

void Arguments::CheckReachable(std::string_view role, std::string_view name, const Tensor& tensor) {
  if (!HasElements(tensor) || tensor.dtype() == DType::kUndefined)
    Invalid("the {} {} has no elements", role, Quoted(name));
  if (tensor.device() != Device::kCpu && tensor.device() != backend_.device()) {
    Invalid("the {} {} is in CUDA memory, but the model was loaded for the CPU", role, Quoted(name));
  }
  if (tensor.dtype() == DType::kString && !IsUsableInPlace(tensor)) {
    Invalid("the {} {} must be an array of std::string in host memory", role, Quoted(name));
  }
  if (backend_.device() == Device::kCpu || tensor.size() == 0) return;
  const auto& gpu = static_cast<const SharedDeviceBackend&>(backend_);
  const MemoryPlace place = gpu.PlaceOf(tensor.data());
  if (const std::string_view problem = PlaceProblem(tensor, place); !problem.empty())
    Invalid("the {} {} {}", role, Quoted(name), problem);
  if (place.kind == MemoryKind::kDevice && place.device_id != gpu.device_id()) {
    Invalid("the {} {} lies on GPU {}, but the model was loaded for GPU {}", role, Quoted(name), place.device_id,
            gpu.device_id());
  }
  if (tensor.device() != Device::kCpu) {
    sharing_.device_memory = true;
  } else if (place.kind != MemoryKind::kPageable) {
    sharing_.pinned_memory = true;
  }
}

void Arguments::BindOutputs(const std::vector<NamedValue>& given) {
  if (given.empty()) Invalid("no tensor is given for any output");
  output_names_.resize(given.size());
  for (size_t position = 0; position < given.size(); ++position) {
    const NamedValue& output = given[position];
    if (output.name.empty() && position >= declared_outputs_.size()) {
      Invalid("the model has no output at position {}; it has {}", position, declared_outputs_.size());
    }
    const std::string& name = output_names_[position] =
        output.name.empty() ? declared_outputs_[position].name : output.name;
    if (output.value.kind() != ValueKind::kTensor) Invalid("the output {} must be given a tensor", Quoted(name));
    const Tensor& tensor = output.value.tensor();
    CheckReachable("output", name, tensor);
    destinations_.push_back({name, &output.value});
  }
  CheckOverlaps();
}

void Arguments::CheckOverlaps() {
  extents_.clear();
  const auto add = [&](const Value& value, Destination* written, std::string_view name) {
    for (const Tensor& tensor : TensorsOf(value)) {
      const auto begin = reinterpret_cast<uintptr_t>(tensor.data());
      if (tensor.size() == 0) continue;
      extents_.push_back({tensor.device(), begin, begin + static_cast<uintptr_t>(tensor.byte_size()), written, name});
    }
  };
  for (size_t index = 0; index < matched_.size(); ++index) {
    if (matched_[index] != nullptr) add(*matched_[index], nullptr, declared_inputs_[index].name);
  }
  for (size_t index = 0; index < output_names_.size(); ++index)
    add(*destinations_[index].value, &destinations_[index], output_names_[index]);
  std::ranges::sort(extents_, {}, [](const Extent& extent) {
    return std::tuple(extent.device, extent.begin, extent.written == nullptr);
  });

  // Inputs may overlap each other, so each extent is held against the earlier one that reaches farthest.
  const Extent* farthest = nullptr;
  for (const Extent& extent : extents_) {
    const bool overlaps = farthest != nullptr && farthest->device == extent.device && extent.begin < farthest->end;
    if (overlaps && (extent.written != nullptr || farthest->written != nullptr)) {
      if (extent.written == nullptr && extent.begin == farthest->begin && extent.end == farthest->end) {
        ++farthest->written->shared_inputs;
        continue;
      }
      const Extent& other = extent.written != nullptr ? *farthest : extent;
      Invalid("the tensor for the output {} overlaps that for the {} {}{}",
              Quoted(extent.written != nullptr ? extent.name : farthest->name),
              other.written != nullptr ? "output" : "input", Quoted(other.name),
              other.written != nullptr ? "" : ", but is not the very same memory");
    }
    if (!overlaps || extent.end > farthest->end) farthest = &extent;
  }
}

void Arguments::Clear() {
  inputs_.clear();
  destinations_.clear();
  sharing_ = {};
}

}  // namespace ortlite
