// ortlite._native, which only the package around it uses. _native.pyi describes it.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <optional>
#include <utility>

#include "bindings/onnxruntime/custom_operators.h"
#include "bindings/onnxruntime/profile.h"
#include "bindings/python/native/cuda_tensor.h"
#include "bindings/python/native/interpreter.h"
#include "bindings/python/native/maps.h"
#include "bindings/python/native/operators.h"
#include "bindings/python/native/runs.h"
#include "bindings/python/native/session_pool.h"
#include "bindings/python/native/values.h"
#include "ops/extras/extras.h"
#include "ortlite/device.h"
#include "ortlite/ortlite.h"
#include "runtime/bound_inputs.h"
#include "runtime/devices.h"
#include "runtime/onnx/foreign_file.h"

namespace ortlite::python {
namespace {

std::vector<CustomOperator> PluginOperators(nb::handle path) {
  std::vector<CustomOperator> operators;
  LibraryCall().Run([&, file = ToText(path)] { operators = onnxruntime::LoadOperatorLibrary(file); });
  return operators;
}

// Straight to standard error: these come from any thread, without the GIL.
std::function<void(std::string_view)> Printer(const char* level) {
  return [level](std::string_view text) {
    std::fprintf(stderr, "ortlite: %s: %.*s\n", level, static_cast<int>(text.size()), text.data());
  };
}

std::optional<int> ToDeviceId(nb::handle number) {
  return number.is_none() ? std::nullopt : std::optional(nb::cast<int>(number));
}

ModelOptions ToModelOptions(const nb::dict& settings, Lender& lender) {
  ModelOptions options;
  options.device = nb::cast<bool>(settings["cuda"]) ? Device::kCuda : Device::kCpu;
  options.device_id = ToDeviceId(settings["device_id"]);
  options.gpu_memory_limit = nb::cast<int64_t>(settings["gpu_memory_limit"]);
  options.conv = static_cast<ConvAlgorithm>(nb::cast<int>(settings["conv"]));
  options.precision = static_cast<Precision>(nb::cast<int>(settings["precision"]));
  options.memory = static_cast<MemoryMode>(nb::cast<int>(settings["memory"]));
  options.memory_limit = nb::cast<int64_t>(settings["memory_limit"]);
  options.limits = {nb::cast<int>(settings["rank_limit"]), nb::cast<int>(settings["nesting_limit"]),
                    nb::cast<int64_t>(settings["node_limit"])};
  options.fallback = nb::cast<bool>(settings["fallback"]);
  for (const auto [name, encoded] : nb::cast<nb::dict>(settings["initializers"]))
    options.initializers[ToText(name)] = lender.LendEncoded(encoded);
  options.mmap = nb::cast<bool>(settings["mmap"]);
  options.load_threads = nb::cast<int>(settings["threads"]);
  options.on_warning = [](std::string_view /*text*/) {};
  if (nb::cast<bool>(settings["warnings"])) options.on_warning = Printer("warning");
  if (nb::cast<bool>(settings["notes"])) options.on_note = Printer("note");
  for (const nb::handle path : settings["plugins"]) {
    for (CustomOperator& loaded : PluginOperators(path)) options.operators.push_back(std::move(loaded));
  }
  for (const nb::handle adaptor : settings["operators"]) options.operators.push_back(ToOperator(adaptor));
  return options;
}

std::span<const std::byte> ToBytes(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

void Load(SessionPool* self, nb::handle path, nb::handle content, const nb::dict& buffers, nb::handle folder,
          const nb::dict& settings) {
  Lender lender;
  const ModelOptions options = ToModelOptions(settings, lender);
  std::optional<Model> model;
  if (content.is_none()) {
    LibraryCall().Run([&, file = ToText(path)] { model = Model::Load(file, options); });
  } else {
    ExternalData external;
    for (const auto [location, buffer] : buffers) external.buffers[ToText(location)] = ToBytes(buffer);
    if (!folder.is_none()) external.folder = ToText(folder);
    LibraryCall().Run([&, bytes = ToBytes(content)] { model = Model::FromBytes(bytes, options, external); });
  }
  SessionOptions session{.threads = nb::cast<int>(settings["threads"])};
  if (!settings["seed"].is_none()) session.seed = nb::cast<uint64_t>(settings["seed"]);
  std::optional<SessionPool::Gpu> gpu;
  if (options.device == Device::kCuda) {
    LibraryCall().Run([&] { gpu = {options.device_id ? *options.device_id : CurrentGpu()}; });
    if (!settings["stream"].is_none()) gpu->stream = ToStream(settings["stream"]);
  }
  new (self) SessionPool(std::move(*model), session, gpu);
}

nb::list Describe(const std::vector<ValueInfo>& values) {
  nb::list described;
  for (const ValueInfo& value : values) {
    nb::list shape;
    nb::list denotations;
    for (const Dimension& dimension : value.shape.value_or(std::vector<Dimension>())) {
      const nb::object name = dimension.name.empty() ? nb::none() : ToPython(dimension.name);
      shape.append(dimension.size ? nb::cast(*dimension.size) : name);
      denotations.append(ToPython(dimension.denotation));
    }
    described.append(nb::make_tuple(ToPython(value.name), static_cast<int>(value.dtype), shape,
                                    value.kind == ValueKind::kSequence || value.kind == ValueKind::kMapSequence,
                                    value.optional, value.has_default, static_cast<int>(value.key_dtype), denotations));
  }
  return described;
}

nb::dict Properties(const SessionPool& pool) {
  const ModelProperties& properties = pool.model().properties();
  nb::dict metadata;
  for (const auto& [key, value] : pool.model().metadata()) metadata[ToPython(key)] = ToPython(value);
  nb::list files;
  for (const std::string& location : properties.external_files) files.append(ToPython(location));
  nb::dict result;
  result["inputs"] = Describe(pool.model().inputs());
  result["outputs"] = Describe(pool.model().outputs());
  result["metadata"] = metadata;
  result["external_files"] = files;
  result["ir_version"] = properties.ir_version;
  result["producer"] = ToPython(properties.producer);
  result["domain"] = ToPython(properties.domain);
  result["version"] = properties.version;
  result["description"] = ToPython(properties.description);
  result["graph_name"] = ToPython(properties.graph_name);
  result["graph_description"] = ToPython(properties.graph_description);
  return result;
}

nb::list InferOutputs(const SessionPool& pool) {
  std::vector<ValueInfo> outputs;
  LibraryCall().Run([&] { outputs = pool.model().InferOutputs(); });
  return Describe(outputs);
}

nb::set CopiedInputs(const SessionPool& pool) {
  nb::set names;
  if (!pool.gpu()) return names;
  for (const std::string& name : InputsCopiedWhenBound(pool.model())) names.add(ToPython(name));
  return names;
}

bool HasCuda() {
  bool found = false;
  LibraryCall().Run([&] { found = std::ranges::count(AvailableDevices(), Device::kCuda) > 0; });
  return found;
}

bool StartsCuda(nb::handle device_id) {
  bool starts = false;
  LibraryCall().Run([&, card = ToDeviceId(device_id)] { starts = CanStartCuda(card); });
  return starts;
}

void DefineProfile(nb::module_& module) {
  using onnxruntime::Profile;
  const auto make = [](Profile* self, nb::handle prefix, int64_t load_ns) {
    new (self) Profile(ToText(prefix), std::chrono::nanoseconds(load_ns));
  };
  const auto end = [](Profile& self) {
    std::string warning;
    const std::string path = self.End([&](std::string_view text) { warning = text; });
    return nb::make_tuple(nb::bytes(path.data(), path.size()), ToPython(warning));
  };
  nb::class_<Profile>(module, "Profile")
      .def("__init__", make)
      .def_prop_ro("start_ns", &Profile::start_nanoseconds)
      .def("end", end);
}

void Define(nb::module_& module) {
#ifdef ORTLITE_HAS_EXTRAS
  RegisterExtras();
#endif
  // A daemon thread rightly holds its session to the end.
  nb::set_leak_warnings(false);
  TranslateErrors();
  WatchProcess();

  module.attr("version") = ToPython(Version());
  module.def("has_cuda", HasCuda);
  module.def("starts_cuda", StartsCuda, nb::arg("device_id").none());
  module.def("check_plugin", [](nb::handle path) { PluginOperators(path); });
  module.def("blames_file", [](nb::handle message) { return BlamesFile(ToText(message)); });
  module.def("set_converters", SetConverters);
  module.def("set_map_encoder", SetMapEncoder);
  module.def("view_dlpack_bits", ViewDlpackBits);
  module.def("offer_dlpack_bits", OfferDlpackBits);

  nb::class_<Flag>(module, "Flag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const Flag& flag) { return flag.is_set.load(); },
          [](Flag& flag, bool value) { flag.is_set = value; });

  DefineCudaTensor(module);
  DefineProfile(module);

  nb::class_<SessionPool> pool(module, "SessionPool");
  pool.def("__init__", Load, nb::arg("path").none(), nb::arg("content").none(), nb::arg("buffers"),
           nb::arg("folder").none(), nb::arg("settings"))
      .def_prop_ro("device_id",
                   [](const SessionPool& self) { return self.gpu() ? nb::cast(self.gpu()->device_id) : nb::none(); })
      .def("properties", Properties)
      .def("inputs_copied_when_bound", CopiedInputs)
      .def("infer_outputs", InferOutputs)
      .def("synchronize", &SessionPool::Synchronize)
      .def("clear", &SessionPool::Clear);
  DefineRuns(pool);
}

}  // namespace
}  // namespace ortlite::python

NB_MODULE(_native, module) { ortlite::python::Define(module); }
