#include "runtime/devices.h"

#include <algorithm>
#include <map>
#include <string>

#include "core/platform.h"

namespace ortlite {
namespace {

constexpr size_t kMostNames = 8;

CudaEntry* linked_entry = nullptr;

CudaEntry* LoadCudaEntry() {
  try {
    return reinterpret_cast<CudaEntry*>(LoadFunction("libortlite_cuda.so", "OrtliteMakeCudaBackend"));
  } catch (const Error& error) {
    Unsupported("cannot load ortlite's CUDA module, which is built where nvcc is found: {}", error.what());
  }
}

}  // namespace

std::shared_ptr<const Backend> MakeCudaBackend(Precision precision, PlanningContext& context) {
  CudaEntry* entry = linked_entry != nullptr ? linked_entry : LoadCudaEntry();
  std::shared_ptr<const Backend> backend;
  entry(
      precision, [&](std::string_view text) { context.Warn(text); }, backend);
  return backend;
}

std::vector<Device> AvailableDevices() {
  try {
    PlanningContext silent;
    MakeCudaBackend(Precision::kFloat32, silent);
    return {Device::kCpu, Device::kCuda};
  } catch (const Error&) {
    return {Device::kCpu};
  }
}

void UseLinkedCudaBackend(CudaEntry* entry) { linked_entry = entry; }

void ReportFallback(const std::vector<const Node*>& nodes, PlanningContext& context) {
  if (nodes.empty() || context.backends.front()->device() == Device::kCpu) return;
  if (!context.fallback) {
    Unsupported("{}: CUDA has no kernel for this form of it, and falling back to the CPU is off", Describe(*nodes[0]));
  }
  std::map<std::string, std::vector<std::string>> names;  // By operator.
  for (const Node* node : nodes) {
    std::vector<std::string>& list = names[node->op_type];
    if (list.empty() || list.back() != node->name) list.push_back(node->name);
  }
  for (const auto& [op_type, list] : names) {
    std::string text;
    for (size_t index = 0; index < std::min(list.size(), kMostNames); ++index) {
      text += (index > 0 ? ", " : "") + Quoted(list[index]);
    }
    if (list.size() > kMostNames) text += fmt::format(" and {} more", list.size() - kMostNames);
    context.Warn(
        fmt::format("CUDA has no kernel for these {} nodes, so they run on the CPU: {}", Printable(op_type), text));
  }
}

}  // namespace ortlite
