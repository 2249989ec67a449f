#include <algorithm>
#include <climits>
#include <deque>
#include <string>
#include <utility>

#include "bindings/c/handles.h"
#include "runtime/plugin.h"

struct OrtliteModelOptions {
  ortlite::ModelOptions options;
  ortlite::ExternalData external;
};

// Its description points into the model and into the lists here.
struct OrtliteModel {
  explicit OrtliteModel(ortlite::Model loaded) : model(std::move(loaded)) {
    for (const ortlite::ValueInfo& input : model.inputs()) inputs.push_back(Describe(input));
    for (const ortlite::ValueInfo& output : model.outputs()) outputs.push_back(Describe(output));
    for (const auto& [key, value] : model.metadata()) {
      metadata_keys.push_back({key.c_str(), key.size()});
      metadata_values.push_back({value.c_str(), value.size()});
    }
    const ortlite::ModelProperties& properties = model.properties();
    for (const auto& [domain, version] : properties.opsets) {
      opset_domains.push_back(domain.c_str());
      opset_versions.push_back(version);
    }
    external_files = ortlite::c_api::CStrings(properties.external_files);
    info = {.input_count = inputs.size(),
            .inputs = inputs.data(),
            .output_count = outputs.size(),
            .outputs = outputs.data(),
            .metadata_count = metadata_keys.size(),
            .metadata_keys = metadata_keys.data(),
            .metadata_values = metadata_values.data(),
            .opset_count = opset_domains.size(),
            .opset_domains = opset_domains.data(),
            .opset_versions = opset_versions.data(),
            .external_file_count = external_files.size(),
            .external_files = external_files.data(),
            .ir_version = properties.ir_version,
            .version = properties.version,
            .producer = properties.producer.c_str(),
            .producer_version = properties.producer_version.c_str(),
            .domain = properties.domain.c_str(),
            .description = properties.description.c_str(),
            .graph_name = properties.graph_name.c_str(),
            .graph_description = properties.graph_description.c_str()};
  }

  const OrtliteValueInfo* Describe(const ortlite::ValueInfo& declared) {
    DescribedValue& value = values.emplace_back();
    if (declared.shape) {
      for (const ortlite::Dimension& dimension : *declared.shape) {
        value.shape.push_back(dimension.size.value_or(-1));
        value.dimension_names.push_back(dimension.name.c_str());
      }
    }
    value.info = {.name = declared.name.c_str(),
                  .kind = static_cast<OrtliteValueKind>(declared.kind),
                  .dtype = static_cast<OrtliteDType>(declared.dtype),
                  .optional = declared.optional,
                  .has_default = declared.has_default,
                  .rank = declared.shape ? std::ssize(value.shape) : -1,
                  .shape = value.shape.data(),
                  .dimension_names = value.dimension_names.data()};
    return &value.info;
  }

  struct DescribedValue {
    OrtliteValueInfo info;
    std::vector<int64_t> shape;
    std::vector<const char*> dimension_names;
  };

  ortlite::Model model;
  OrtliteModelInfo info;
  std::deque<DescribedValue> values;
  std::vector<const OrtliteValueInfo*> inputs;
  std::vector<const OrtliteValueInfo*> outputs;
  std::vector<OrtliteString> metadata_keys;
  std::vector<OrtliteString> metadata_values;
  std::vector<const char*> opset_domains;
  std::vector<int64_t> opset_versions;
  std::vector<const char*> external_files;
};

namespace ortlite::c_api {
namespace {

void Set(ModelOptions& options, OrtliteModelOption option, int64_t value) {
  switch (option) {
    case ORTLITE_MODEL_DEVICE:
      options.device = UpTo(Device::kCuda, value, "ORTLITE_MODEL_DEVICE");
      return;
    case ORTLITE_MODEL_ISA:
      options.isa = UpTo(Isa::kNeon, value, "ORTLITE_MODEL_ISA");
      return;
    case ORTLITE_MODEL_OPTIMIZE:
      options.optimize = UpTo(true, value, "ORTLITE_MODEL_OPTIMIZE");
      return;
    case ORTLITE_MODEL_CONV:
      options.conv = UpTo(ConvAlgorithm::kDirect, value, "ORTLITE_MODEL_CONV");
      return;
    case ORTLITE_MODEL_PRECISION:
      options.precision = UpTo(Precision::kAuto, value, "ORTLITE_MODEL_PRECISION");
      return;
    case ORTLITE_MODEL_FALLBACK:
      options.fallback = UpTo(true, value, "ORTLITE_MODEL_FALLBACK");
      return;
    case ORTLITE_MODEL_MEMORY:
      options.memory = UpTo(MemoryMode::kLow, value, "ORTLITE_MODEL_MEMORY");
      return;
    case ORTLITE_MODEL_MEMORY_LIMIT:
      options.memory_limit = UpTo(INT64_MAX, value, "ORTLITE_MODEL_MEMORY_LIMIT");
      return;
    case ORTLITE_MODEL_MMAP:
      options.mmap = UpTo(true, value, "ORTLITE_MODEL_MMAP");
      return;
    case ORTLITE_MODEL_LOAD_THREADS:
      options.load_threads = UpTo(INT_MAX, value, "ORTLITE_MODEL_LOAD_THREADS");
      return;
    case ORTLITE_MODEL_RANK_LIMIT:
      options.limits.rank = UpTo(INT_MAX, value, "ORTLITE_MODEL_RANK_LIMIT");
      return;
    case ORTLITE_MODEL_NESTING_LIMIT:
      options.limits.nesting = UpTo(INT_MAX, value, "ORTLITE_MODEL_NESTING_LIMIT");
      return;
    case ORTLITE_MODEL_NODE_LIMIT:
      options.limits.nodes = UpTo(INT64_MAX, value, "ORTLITE_MODEL_NODE_LIMIT");
      return;
    case ORTLITE_MODEL_DEVICE_ID:
      options.device_id = UpTo(INT_MAX, value, "ORTLITE_MODEL_DEVICE_ID");
      return;
    case ORTLITE_MODEL_GPU_MEMORY_LIMIT:
      options.gpu_memory_limit = UpTo(INT64_MAX, value, "ORTLITE_MODEL_GPU_MEMORY_LIMIT");
      return;
    default:
      Unsupported("this ortlite has no model option {}", option);
  }
}

void Append(OrtliteModelOptions& options, const std::vector<CustomOperator>& operators) {
  options.options.operators.insert(options.options.operators.end(), operators.begin(), operators.end());
}

const OrtliteModelOptions& OrDefault(const OrtliteModelOptions* options) {
  static const OrtliteModelOptions defaults;
  return options != nullptr ? *options : defaults;
}

std::span<const std::byte> BytesOf(const void* data, size_t bytes) {
  return ListOf(static_cast<const std::byte*>(data), bytes, "data");
}

}  // namespace

const Model& ModelOf(const OrtliteModel& handle) { return handle.model; }

extern "C" {

ORTLITE_API OrtliteStatus OrtliteModelOptionsCreate(OrtliteModelOptions** options) {
  return Create(options, "options", [] { return new OrtliteModelOptions; });
}

ORTLITE_API OrtliteStatus OrtliteModelOptionsSet(OrtliteModelOptions* options, OrtliteModelOption option,
                                                 int64_t value) {
  return Guard([&] { Set(NotNull(options, "options")->options, option, value); });
}

ORTLITE_API OrtliteStatus OrtliteModelOptionsSetLog(OrtliteModelOptions* options, OrtliteLogFunction log,
                                                    void* user_data) {
  return Guard([&] {
    const auto at = [log = NotNull(log, "log"), user_data](OrtliteLogLevel level) {
      return [=](std::string_view text) { log(user_data, level, std::string(text).c_str()); };
    };
    NotNull(options, "options")->options.on_warning = at(ORTLITE_LOG_WARNING);
    options->options.on_note = at(ORTLITE_LOG_NOTE);
  });
}

ORTLITE_API OrtliteStatus OrtliteModelOptionsAddOperators(OrtliteModelOptions* options, const OrtliteOperatorSet* set) {
  return Guard([&] { Append(*NotNull(options, "options"), OperatorsOf(*NotNull(set, "set"))); });
}

ORTLITE_API OrtliteStatus OrtliteModelOptionsAddPlugin(OrtliteModelOptions* options, const char* path) {
  return Guard([&] {
    NotNull(options, "options");
    Append(*options, LoadPlugin(NotNull(path, "path")));
  });
}

ORTLITE_API OrtliteStatus OrtliteModelOptionsAddExternalBuffer(OrtliteModelOptions* options, const char* location,
                                                               const void* data, size_t bytes) {
  return Guard(
      [&] { NotNull(options, "options")->external.buffers[NotNull(location, "location")] = BytesOf(data, bytes); });
}

ORTLITE_API OrtliteStatus OrtliteModelOptionsSetExternalFolder(OrtliteModelOptions* options, const char* folder) {
  return Guard([&] { NotNull(options, "options")->external.folder = NotNull(folder, "folder"); });
}

ORTLITE_API void OrtliteModelOptionsRelease(OrtliteModelOptions* options) { delete options; }

ORTLITE_API OrtliteStatus OrtliteModelLoad(const char* path, const OrtliteModelOptions* options, OrtliteModel** model) {
  return Create(model, "model", [&] {
    const OrtliteModelOptions& given = OrDefault(options);
    if (given.external.folder || !given.external.buffers.empty()) {
      Invalid("a model's file has its external data beside it; buffers and a folder are for OrtliteModelFromBytes");
    }
    return new OrtliteModel(Model::Load(NotNull(path, "path"), given.options));
  });
}

ORTLITE_API OrtliteStatus OrtliteModelFromBytes(const void* data, size_t bytes, const OrtliteModelOptions* options,
                                                OrtliteModel** model) {
  return Create(model, "model", [&] {
    const OrtliteModelOptions& given = OrDefault(options);
    return new OrtliteModel(Model::FromBytes(BytesOf(data, bytes), given.options, given.external));
  });
}

ORTLITE_API OrtliteStatus OrtliteModelDescribe(const OrtliteModel* model, const OrtliteModelInfo** info) {
  return Create(info, "info", [&] { return &NotNull(model, "model")->info; });
}

ORTLITE_API OrtliteStatus OrtliteModelWeightBytes(const OrtliteModel* model, int64_t* bytes) {
  return Guard([&] { *NotNull(bytes, "bytes") = NotNull(model, "model")->model.weight_bytes(); });
}

ORTLITE_API OrtliteStatus OrtliteModelKeyType(const OrtliteModel* model, const char* name, OrtliteDType* dtype) {
  return Guard([&] {
    *NotNull(dtype, "dtype") = ORTLITE_UNDEFINED;
    const Model& loaded = NotNull(model, "model")->model;
    const std::string wanted = NotNull(name, "name");
    for (const std::vector<ValueInfo>* values : {&loaded.inputs(), &loaded.outputs()}) {
      const auto found = std::ranges::find(*values, wanted, &ValueInfo::name);
      if (found == values->end()) continue;
      *dtype = static_cast<OrtliteDType>(found->key_dtype);
      return;
    }
    Invalid("the model has no input or output {}", Quoted(wanted));
  });
}

ORTLITE_API void OrtliteModelRelease(OrtliteModel* model) { delete model; }

}  // extern "C"
}  // namespace ortlite::c_api
