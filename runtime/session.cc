#include "ortlite/session.h"

#include <algorithm>
#include <utility>

#include "core/elements.h"
#include "core/platform.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"

namespace ortlite {
namespace {

constexpr int kMostThreads = 1024;

std::string ToString(const std::vector<Dimension>& dimensions) {
  std::string text;
  for (const Dimension& dimension : dimensions) {
    if (!text.empty()) text += ',';
    text +=
        dimension.size ? std::to_string(*dimension.size) : (dimension.name.empty() ? "?" : Printable(dimension.name));
  }
  return '[' + text + ']';
}

void CheckTensor(const ValueInfo& declared, const Tensor& tensor) {
  if (!HasElements(tensor) || tensor.device() != Device::kCpu) {
    Invalid("the input {} has no elements in host memory", Quoted(declared.name));
  }
  if (!declared.shape || declared.kind == ValueKind::kSequence) return;
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  if (!std::equal(declared.shape->begin(), declared.shape->end(), tensor.shape().begin(), tensor.shape().end(), fits)) {
    Invalid("the input {} has the shape {}, but the model expects {}", Quoted(declared.name),
            ortlite::ToString(tensor.shape()), ToString(*declared.shape));
  }
}

void CheckInput(const ValueInfo& declared, const Value& value) {
  if (value.kind() == ValueKind::kNone && declared.optional) return;
  if (value.kind() != declared.kind) {
    Invalid("the input {} must be a {}", Quoted(declared.name),
            declared.kind == ValueKind::kSequence ? "sequence" : "tensor");
  }
  if (declared.dtype != DType::kUndefined && value.dtype() != declared.dtype) {
    Invalid("the input {} is {}, but the model expects {}", Quoted(declared.name), Name(value.dtype()),
            Name(declared.dtype));
  }
  if (value.kind() == ValueKind::kTensor) return CheckTensor(declared, value.tensor());
  for (const Tensor& tensor : value.sequence()) CheckTensor(declared, tensor);
}

// For each input of the model, the value given for it, or null.
std::vector<const Value*> MatchInputs(const std::vector<ValueInfo>& declared, const std::vector<NamedValue>& given) {
  std::vector<const Value*> matched(declared.size(), nullptr);
  for (const NamedValue& input : given) {
    const auto found =
        std::find_if(declared.begin(), declared.end(), [&](const ValueInfo& info) { return info.name == input.name; });
    if (found == declared.end()) {
      std::string names;
      for (const ValueInfo& info : declared) {
        if (!info.has_default) names += (names.empty() ? "" : ", ") + Quoted(info.name);
      }
      Invalid("the model has no input {}; it takes {}", Quoted(input.name), names.empty() ? "none" : names);
    }
    const Value*& place = matched[found - declared.begin()];
    if (place != nullptr) Invalid("the input {} is given twice", Quoted(input.name));
    CheckInput(*found, input.value);
    place = &input.value;
  }
  return matched;
}

// A result that shares its elements with an input, a constant or another result gets its own.
Tensor Unshared(const Tensor& tensor) { return tensor.owner().use_count() == 1 ? tensor : tensor.Clone(); }

Value Unshared(const Value& value) {
  if (value.kind() == ValueKind::kNone) return value;
  if (value.kind() == ValueKind::kTensor) return Unshared(value.tensor());
  std::vector<Tensor> tensors;
  for (const Tensor& tensor : value.sequence()) tensors.push_back(Unshared(tensor));
  return {value.dtype(), std::move(tensors)};
}

}  // namespace

struct Session::State {
  std::vector<Value> Run(const std::vector<NamedValue>& given, std::vector<StepProfile>* profile) {
    const std::vector<ValueInfo>& declared = model->imported.inputs;
    const std::vector<const Value*> matched = MatchInputs(declared, given);
    std::vector<bool> fed(declared.size(), false);
    std::vector<Value> inputs;
    for (size_t index = 0; index < declared.size(); ++index) {
      if (matched[index] == nullptr && declared[index].has_default) continue;
      if (matched[index] == nullptr && !declared[index].optional) {
        Invalid("the input {} is missing", Quoted(declared[index].name));
      }
      fed[index] = true;
      inputs.push_back(matched[index] == nullptr ? Value() : *matched[index]);
    }
    try {
      std::vector<Value> outputs = executor.Run(model->ProgramFor(fed), std::move(inputs), profile);
      for (Value& output : outputs) output = Unshared(output);
      return outputs;
    } catch (const std::bad_alloc&) {
      Fail(ErrorKind::kOutOfMemory, "not enough memory to run the model");
    } catch (const std::length_error&) {
      Fail(ErrorKind::kOutOfMemory, "not enough memory to run the model");
    }
  }

  std::shared_ptr<Model::State> model;
  Executor executor;
};

Session::Session(const Model& model, const SessionOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    Invalid("the number of threads is {}, but must be from 0 to {}", options.threads, kMostThreads);
  }
  const int threads = options.threads > 0 ? options.threads : AvailableCores();
  state_ = std::make_unique<State>(State{model.state_, Executor(threads, options.seed)});
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::vector<Value> Session::Run(const std::vector<NamedValue>& inputs, const RunOptions& /*options*/) {
  return state_->Run(inputs, nullptr);
}

std::vector<StepProfile> Session::Profile(const std::vector<NamedValue>& inputs, const RunOptions& /*options*/) {
  std::vector<StepProfile> steps;
  state_->Run(inputs, &steps);
  return steps;
}

int Session::threads() const { return state_->executor.threads().count(); }

int64_t Session::arena_bytes() const { return state_->executor.arena_bytes(); }

}  // namespace ortlite
