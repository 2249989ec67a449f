#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/peak.h"

namespace ortlite {

std::string_view Name(Isa /*isa*/) { return "baseline"; }
std::vector<Isa> AvailableIsas() { return {Isa::kBaseline}; }
MachinePeak MeasurePeak(Isa /*isa*/, int /*threads*/) { Unsupported("there are no vector kernels yet"); }
std::shared_ptr<const Backend> MakeCpuBackend(std::optional<Isa> /*isa*/, ConvAlgorithm /*conv*/) { return nullptr; }

}  // namespace ortlite
