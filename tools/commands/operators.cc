#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "ops/registry.h"
#include "tools/commands/commands.h"
#include "tools/support/json.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

std::vector<std::string> TypeNames(TypeSet types) {
  std::vector<std::string> names;
  for (int code = 1; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    if (types.Has(dtype)) names.emplace_back(Name(dtype));
  }
  return names;
}

std::string ArityText(Arity arity) {
  if (arity.max == kVariadic) return fmt::format("{}+", arity.min);
  return arity.min == arity.max ? std::to_string(arity.min) : fmt::format("{}-{}", arity.min, arity.max);
}

Json ArityJson(Arity arity) {
  return Json::Object({{"min", arity.min}, {"max", arity.max == kVariadic ? Json() : Json(arity.max)}});
}

}  // namespace

int Operators(const Arguments& arguments) {
  const std::vector<OpSchema>& schemas = Registry::Global().schemas();
  if (arguments.json) {
    std::vector<Json> entries;
    entries.reserve(schemas.size());
    for (const OpSchema& schema : schemas) {
      entries.push_back(Json::Object({{"name", schema.name},
                                      {"domain", schema.domain},
                                      {"since", schema.since},
                                      {"inputs", ArityJson(schema.inputs)},
                                      {"outputs", ArityJson(schema.outputs)},
                                      {"types", Json::Array(TypeNames(schema.types))}}));
    }
    fmt::print("{}\n", Json::Array(entries).text());
    return kExitDone;
  }
  std::vector<std::vector<std::string>> rows = {
      {"name", "domain", "since", "inputs", "outputs", "first input's types"}};
  for (const OpSchema& schema : schemas) {
    rows.push_back({std::string(schema.name), std::string(schema.domain.empty() ? "ai.onnx" : schema.domain),
                    std::to_string(schema.since), ArityText(schema.inputs), ArityText(schema.outputs),
                    schema.types == kAllTypes ? "all" : Join(TypeNames(schema.types), " ")});
  }
  PrintTable(rows, "llrrrl");
  return kExitDone;
}

}  // namespace ortlite::cli
