// ortlite._native, which only the package around it uses. _native.pyi describes it.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <functional>
#include <optional>
#include <utility>

#include "bindings/python/native/interpreter.h"
#include "bindings/python/native/operators.h"
#include "bindings/python/native/session_pool.h"
#include "bindings/python/native/values.h"
#include "ops/extras/extras.h"
#include "ortlite/ortlite.h"
#include "runtime/devices.h"

namespace ortlite::python {
namespace {

struct Flag {
  std::atomic<bool> is_set = false;
};

std::vector<CustomOperator> PluginOperators(nb::handle path) {
  std::vector<CustomOperator> operators;
  LibraryCall().Run([&, file = ToText(path)] { operators = LoadPlugin(file); });
  return operators;
}

// Straight to standard error: these come from any thread, without the GIL.
std::function<void(std::string_view)> Printer(const char* level) {
  return [level](std::string_view text) {
    std::fprintf(stderr, "ortlite: %s: %.*s\n", level, static_cast<int>(text.size()), text.data());
  };
}

ModelOptions ToModelOptions(const nb::dict& settings) {
  ModelOptions options;
  options.device = nb::cast<bool>(settings["cuda"]) ? Device::kCuda : Device::kCpu;
  options.conv = static_cast<ConvAlgorithm>(nb::cast<int>(settings["conv"]));
  options.precision = static_cast<Precision>(nb::cast<int>(settings["precision"]));
  options.memory = static_cast<MemoryMode>(nb::cast<int>(settings["memory"]));
  options.memory_limit = nb::cast<int64_t>(settings["memory_limit"]);
  options.limits = {nb::cast<int>(settings["rank_limit"]), nb::cast<int>(settings["nesting_limit"]),
                    nb::cast<int64_t>(settings["node_limit"])};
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
  const ModelOptions options = ToModelOptions(settings);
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
  new (self) SessionPool(std::move(*model), session);
}

nb::list Describe(const std::vector<ValueInfo>& values) {
  nb::list described;
  for (const ValueInfo& value : values) {
    nb::list shape;
    for (const Dimension& dimension : value.shape.value_or(std::vector<Dimension>())) {
      const nb::object name = dimension.name.empty() ? nb::none() : ToPython(dimension.name);
      shape.append(dimension.size ? nb::cast(*dimension.size) : name);
    }
    described.append(nb::make_tuple(ToPython(value.name), static_cast<int>(value.dtype), shape,
                                    value.kind == ValueKind::kSequence, value.optional, value.has_default));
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

std::vector<NamedValue> ToInputs(const Model& model, const nb::dict& feed, Lender& lender) {
  std::vector<NamedValue> inputs;
  inputs.reserve(feed.size());
  // Conversion runs Python code, during which another thread could change the dictionary.
  std::vector<std::pair<size_t, nb::object>> unconverted;
  for (const auto [name, object] : feed) {
    inputs.emplace_back(ToText(name), lender.LendPlain(object));
    if (inputs.back().name.empty()) throw Error(ErrorKind::kInvalid, "the model has no input \"\"");
    if (inputs.back().value.kind() == ValueKind::kNone) unconverted.emplace_back(inputs.size() - 1, nb::borrow(object));
  }
  for (const auto& [index, object] : unconverted) {
    NamedValue& input = inputs[index];
    const auto declared = std::ranges::find(model.inputs(), input.name, &ValueInfo::name);
    // The run refuses an unknown name, and lists the known ones.
    if (declared != model.inputs().end()) input.value = lender.Lend(object, *declared);
  }
  return inputs;
}

// What Run and Profile share: `use` gets a session, the inputs and the options, without the GIL.
template <typename Use>
void Execute(SessionPool& pool, nb::handle names, const nb::dict& feed, const Flag* terminate, Use use) {
  const auto terminated = [terminate] { return terminate != nullptr && terminate->is_set; };
  if (terminated()) throw Error(ErrorKind::kCancelled, "the run was cancelled: RunOptions.terminate is set");
  RunOptions options;
  if (nb::isinstance<nb::str>(names)) nb::raise_type_error("the output names must be a list, or None for all outputs");
  if (!names.is_none()) {
    for (const nb::handle name : names) options.outputs.push_back(ToText(name));
  }
  Lender lender;
  const std::vector<NamedValue> inputs = ToInputs(pool.model(), feed, lender);
  LibraryCall call;
  options.cancelled = [&call, terminated] { return call.Interrupted() || terminated(); };
  const auto work = [&](Session& session) { use(session, inputs, options); };
  pool.Use(call, std::cref(work));
}

nb::list Run(SessionPool& pool, nb::handle names, const nb::dict& feed, const Flag* terminate) {
  std::vector<Value> outputs;
  Execute(pool, names, feed, terminate,
          [&](Session& session, const auto& inputs, const auto& options) { outputs = session.Run(inputs, options); });
  nb::list results;
  for (const Value& output : outputs) results.append(ToPython(output));
  return results;
}

nb::list Profile(SessionPool& pool, nb::handle names, const nb::dict& feed) {
  std::vector<StepProfile> steps;
  Execute(pool, names, feed, nullptr,
          [&](Session& session, const auto& inputs, const auto& options) { steps = session.Profile(inputs, options); });
  nb::list results;
  for (const StepProfile& step : steps) {
    nb::list nodes;
    nb::list op_types;
    for (const std::string& node : step.nodes) nodes.append(ToPython(node));
    for (const std::string& op_type : step.op_types) op_types.append(ToPython(op_type));
    results.append(nb::make_tuple(ToPython(step.kernel), nodes, op_types, step.start_seconds, step.seconds));
  }
  return results;
}

bool HasCuda() {
  bool found = false;
  LibraryCall().Run([&] { found = std::ranges::count(AvailableDevices(), Device::kCuda) > 0; });
  return found;
}

bool StartsCuda() {
  bool starts = false;
  LibraryCall().Run([&] { starts = CanStartCuda(); });
  return starts;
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
  module.def("starts_cuda", StartsCuda);
  module.def("check_plugin", [](nb::handle path) { PluginOperators(path); });
  module.def("set_converters", SetConverters);
  module.def("view_dlpack_bits", ViewDlpackBits);

  nb::class_<Flag>(module, "Flag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const Flag& flag) { return flag.is_set.load(); },
          [](Flag& flag, bool value) { flag.is_set = value; });

  nb::class_<SessionPool>(module, "SessionPool")
      .def("__init__", Load, nb::arg("path").none(), nb::arg("content").none(), nb::arg("buffers"),
           nb::arg("folder").none(), nb::arg("settings"))
      .def("properties", Properties)
      .def("run", Run, nb::arg("names").none(), nb::arg("feed"), nb::arg("terminate").none())
      .def("profile", Profile, nb::arg("names").none(), nb::arg("feed"))
      .def("clear", &SessionPool::Clear);
}

}  // namespace
}  // namespace ortlite::python

NB_MODULE(_native, module) { ortlite::python::Define(module); }
