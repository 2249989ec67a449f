#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/inspect/inspection.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kMetadataBytesShown = 100;
constexpr size_t kLineWidth = 100;

void PrintSection(std::string_view title, Rows rows, const std::string& alignment) {
  if (rows.empty()) return;
  fmt::print("\n{}\n", Heading(title));
  for (std::vector<std::string>& row : rows) row.insert(row.begin(), "");
  PrintTable(rows, "l" + alignment);
}

std::string TypeText(const Inspection& inspection, const std::string& name) {
  const auto found = inspection.types.find(name);
  return found != inspection.types.end() ? ToString(found->second) : "";
}

Rows ValueRows(const Inspection& inspection, const std::vector<ValueInfo>& values) {
  Rows rows;
  int64_t defaults = 0;
  for (const ValueInfo& value : values) {
    defaults += value.has_default ? 1 : 0;
    if (value.has_default) continue;
    const std::string actual = TypeText(inspection, value.name);
    rows.push_back({Printable(value.name), DescribeType(value),
                    actual.empty() || actual == DescribeType(value) ? "" : "here " + actual});
  }
  if (defaults > 0) rows.push_back({fmt::format("and {} with a default", defaults)});
  return rows;
}

void PrintHead(const Inspection& inspection) {
  const ModelProperties& properties = inspection.outline.properties;
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : properties.opsets)
    opsets.push_back(fmt::format("{} {}", domain.empty() ? "ai.onnx" : Printable(domain), version));
  Rows rows = {{"", "opsets", Join(opsets, ", ")}, {"", "IR version", std::to_string(properties.ir_version)}};
  if (!properties.producer.empty())
    rows.push_back({"", "producer", Printable(properties.producer + " " + properties.producer_version)});
  rows.push_back({"", "parameters",
                  fmt::format("{} ({})", MagnitudeText(static_cast<double>(inspection.outline.parameters)),
                              BytesText(inspection.outline.parameter_bytes))});
  if (const std::optional<PlanDescription>& plan = inspection.plan) {
    const std::string_view caveat = plan->has_subgraphs ? ", subgraphs not counted" : "";
    rows.push_back({"", "FLOPs",
                    fmt::format("{} in convolutions and products{}",
                                MagnitudeText(static_cast<double>(*inspection.flops())), caveat)});
    rows.push_back({"", "arena",
                    fmt::format("{}, and {} for each thread{}", BytesText(plan->arena_bytes),
                                BytesText(plan->thread_scratch_bytes), caveat)});
    rows.push_back({"", "plan",
                    fmt::format("{} for {}", Counted(std::ssize(plan->steps), "step"),
                                Counted(std::ssize(inspection.outline.nodes), "node"))});
  }
  fmt::print("{}\n", Heading(Printable(inspection.path)));
  PrintTable(rows, "lll");
}

Rows OperatorRows(const Outline& outline) {
  std::vector<std::pair<std::string, int64_t>> counts(outline.operator_counts.begin(), outline.operator_counts.end());
  std::ranges::stable_sort(counts, std::greater(), [](const auto& entry) { return entry.second; });
  Rows rows;
  for (const auto& [name, count] : counts) rows.push_back({std::to_string(count), Printable(name)});
  return rows;
}

Rows NodeRows(const Inspection& inspection) {
  Rows rows;
  for (const OutlineNode& node : inspection.outline.nodes) {
    for (const std::string& output : node.outputs) {
      const bool first = &output == &node.outputs.front();
      rows.push_back({first ? Printable(node.op_type) : "", first ? Printable(node.name) : "", Printable(output),
                      TypeText(inspection, output)});
    }
  }
  if (!rows.empty()) rows.insert(rows.begin(), {"operator", "node", "tensor", "type"});
  return rows;
}

Rows StepRows(const PlanDescription& plan) {
  Rows rows = {{"step", "kernel", "output", "layout", "FLOPs", "nodes"}};
  for (const StepDescription& step : plan.steps) {
    std::string nodes = Printable(Join(step.op_types, "+"));
    if (!step.nodes.empty()) nodes += ": " + Printable(step.nodes.front());
    if (step.nodes.size() > 1) nodes += " to " + Printable(step.nodes.back());
    rows.push_back({std::to_string(rows.size() - 1), Printable(step.kernel),
                    step.output_shape ? ToString(*step.output_shape) : "", step.layout,
                    step.flops > 0 ? MagnitudeText(static_cast<double>(step.flops)) : "", nodes});
  }
  return rows;
}

// Every node is named, under its operator and reason.
void PrintProblems(const std::vector<NodeProblem>& problems) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const NodeProblem& problem : problems) groups[{problem.op_type, problem.reason}].push_back(Quoted(problem.node));
  fmt::print("\n{}\n", Heading(fmt::format("Unsupported or invalid nodes: {}",
                                           problems.empty() ? "none" : std::to_string(problems.size()))));
  for (const auto& [key, nodes] : groups) {
    fmt::print("  {}: {}\n", Printable(key.first), key.second);
    std::string line;
    for (const std::string& node : nodes) {
      if (!line.empty() && line.size() + node.size() > kLineWidth) fmt::print("   {}\n", std::exchange(line, {}));
      line += " " + node;
    }
    fmt::print("   {}\n", line);
  }
}

}  // namespace

void PrintInspection(const Inspection& inspection, bool with_nodes, bool with_plan) {
  const Outline& outline = inspection.outline;
  PrintHead(inspection);
  PrintSection("Inputs", ValueRows(inspection, outline.inputs), "lll");
  PrintSection("Outputs", ValueRows(inspection, outline.outputs), "lll");
  Rows metadata;
  for (const auto& [key, value] : outline.metadata) {
    metadata.push_back({Printable(key), Printable(Truncated(value, kMetadataBytesShown)) +
                                            (value.size() > kMetadataBytesShown ? "..." : "")});
  }
  PrintSection("Metadata", metadata, "ll");
  PrintSection("Operators", OperatorRows(outline), "rl");
  if (with_nodes) PrintSection("Nodes", NodeRows(inspection), "llll");
  if (with_plan && inspection.plan) PrintSection("Plan", StepRows(*inspection.plan), "rlllrl");
  PrintProblems(inspection.problems);
  if (inspection.error)
    fmt::print("\n{}: {}\n", Heading(inspection.loads ? "There is no plan" : "The model does not load"),
               *inspection.error);
}

}  // namespace ortlite::cli
