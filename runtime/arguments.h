// Matches what a caller passes with a model's inputs and outputs, and checks it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/backend/backend.h"
#include "core/backend/device_queue.h"
#include "ortlite/session.h"
#include "runtime/frame.h"
#include "runtime/onnx/importer.h"

namespace ortlite {

// Kept from run to run, so that binding like arguments again allocates nothing.
class Arguments {
 public:
  // Both must outlive it. Tensors may lie on the host, or on the device of `backend`.
  Arguments(const ImportedModel& model, const Backend& backend);

  // These refer to `given` until Clear(). Inputs come first.
  void BindInputs(const std::vector<NamedValue>& given);
  void BindOutputs(const std::vector<NamedValue>& given);

  const std::vector<bool>& fed() const { return fed_; }  // By input of the model.
  std::span<const Value* const> inputs() const { return inputs_; }
  std::span<const Destination> destinations() const { return destinations_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

  // Of the tensors that are bound, without a stream.
  const Sharing& sharing() const { return sharing_; }

  void Clear();

 private:
  struct Extent {
    Device device;
    uintptr_t begin;
    uintptr_t end;
    Destination* written;  // Null for an input.
    std::string_view name;
  };

  size_t FindInput(const std::string& name, size_t position);
  bool MayBeMissing(size_t input);
  void CheckInput(const ValueInfo& declared, const Value& value);
  void CheckReachable(std::string_view role, std::string_view name, const Tensor& tensor);
  void CheckOverlaps();

  const Graph& graph_;
  const std::vector<ValueInfo>& declared_inputs_;
  const std::vector<ValueInfo>& declared_outputs_;
  const Backend& backend_;
  std::vector<size_t> required_;  // The inputs without a default.
  std::unordered_map<std::string_view, size_t> input_by_name_;
  std::vector<bool> is_read_;  // By value of the graph, once an input has been missing.

  std::vector<const Value*> matched_;  // By input of the model, or null.
  std::vector<bool> fed_;
  std::vector<const Value*> inputs_;
  std::vector<Destination> destinations_;
  std::vector<std::string> output_names_;
  std::vector<Extent> extents_;
  Sharing sharing_;
};

}  // namespace ortlite
