#include "core/error.h"
#include "tools/inspect/inspection.h"
#include "tools/support/embedded.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

template <typename Pairs>
Json ObjectOf(const Pairs& pairs) {
  Json::Members members;
  for (const auto& [key, value] : pairs) members.emplace_back(key, value);
  return Json::Object(members);
}

template <typename Item, typename Convert>
Json ArrayOf(const std::vector<Item>& items, const Convert& convert) {
  std::vector<Json> converted;
  converted.reserve(items.size());
  for (const Item& item : items) converted.push_back(convert(item));
  return Json::Array(converted);
}

Json DimensionJson(const Dimension& axis) {
  return axis.size ? Json(*axis.size) : axis.name.empty() ? Json() : Json(axis.name);
}

Json ValuesJson(const Inspection& inspection, const std::vector<ValueInfo>& values) {
  return ArrayOf(values, [&](const ValueInfo& value) {
    const auto actual = inspection.types.find(value.name);
    return Json::Object(
        {{"name", value.name},
         {"dtype", value.dtype == DType::kUndefined ? Json() : Json(Name(value.dtype))},
         {"shape", value.shape ? ArrayOf(*value.shape, DimensionJson) : Json()},
         {"planned_shape", actual != inspection.types.end() ? Json::Array(actual->second.shape) : Json()},
         {"sequence", value.kind == ValueKind::kSequence || value.kind == ValueKind::kMapSequence},
         {"key_dtype", value.key_dtype == DType::kUndefined ? Json() : Json(Name(value.key_dtype))},
         {"optional", value.optional},
         {"has_default", value.has_default}});
  });
}

Json NodeJson(const OutlineNode& node) {
  return Json::Object({{"name", node.name},
                       {"op_type", node.op_type},
                       {"inputs", Json::Array(node.inputs)},
                       {"outputs", Json::Array(node.outputs)},
                       {"attributes", ObjectOf(node.attributes)}});
}

Json TensorsJson(const Inspection& inspection) {
  std::vector<Json> tensors;
  for (const auto& [name, type] : inspection.types) {
    tensors.push_back(Json::Object({{"name", name},
                                    {"dtype", Name(type.dtype)},
                                    {"shape", Json::Array(type.shape)},
                                    {"constant", inspection.outline.constants.contains(name)}}));
  }
  return Json::Array(tensors);
}

Json StepJson(const StepDescription& step) {
  return Json::Object({{"kernel", step.kernel},
                       {"nodes", Json::Array(step.nodes)},
                       {"op_types", Json::Array(step.op_types)},
                       {"output_shape", step.output_shape ? Json::Array(*step.output_shape) : Json()},
                       {"layout", step.layout},
                       {"place", step.place ? Json(step.place == Device::kCpu ? "cpu" : "cuda") : Json()},
                       {"flops", step.flops}});
}

Json BlockJson(const ArenaBlock& block) {
  return Json::Object({{"offset", block.offset},
                       {"bytes", block.bytes},
                       {"first_step", block.first_step},
                       {"last_step", block.last_step},
                       {"scratch", block.scratch}});
}

Json ProblemJson(const NodeProblem& problem) {
  return Json::Object({{"node", problem.node}, {"op_type", problem.op_type}, {"reason", problem.reason}});
}

}  // namespace

Json InspectionJson(const Inspection& inspection, bool with_nodes, bool with_plan) {
  const Outline& outline = inspection.outline;
  const std::optional<PlanDescription>& plan = inspection.plan;
  Json::Members members = {{"model", inspection.path},
                           {"ir_version", outline.properties.ir_version},
                           {"opsets", ObjectOf(outline.properties.opsets)},
                           {"producer", outline.properties.producer},
                           {"metadata", ObjectOf(outline.metadata)},
                           {"inputs", ValuesJson(inspection, outline.inputs)},
                           {"outputs", ValuesJson(inspection, outline.outputs)},
                           {"operators", ObjectOf(outline.operator_counts)},
                           {"parameters", outline.parameters},
                           {"parameter_bytes", outline.parameter_bytes},
                           {"flops", inspection.flops()},
                           {"arena_bytes", plan ? Json(plan->arena_bytes) : Json()},
                           {"loads", inspection.loads},
                           {"error", inspection.error},
                           {"unsupported", ArrayOf(inspection.problems, ProblemJson)}};
  if (with_nodes)
    members.insert(members.end(), {{"nodes", ArrayOf(outline.nodes, NodeJson)}, {"tensors", TensorsJson(inspection)}});
  if (with_plan) {
    members.insert(members.end(), {{"steps", plan ? ArrayOf(plan->steps, StepJson) : Json()},
                                   {"arena", plan ? ArrayOf(plan->blocks, BlockJson) : Json()}});
  }
  return Json::Object(members);
}

std::string InspectionPage(const Inspection& inspection) {
  // The model's names enter the page only here, where nothing but a "<" could end the element that holds them.
  const std::string data = Join(Split(InspectionJson(inspection, true, true).text(), "<"), "\\u003c");
  return fmt::format(fmt::runtime(kPageMarkup), fmt::arg("style", kPageStyle), fmt::arg("data", data),
                     fmt::arg("script", kPageScript));
}

}  // namespace ortlite::cli
