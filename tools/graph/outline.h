// A model's file as it is written, which can be read even if the model cannot run.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ortlite/model.h"

namespace ortlite::cli {

struct OutlineNode {
  std::string name;                 // As errors and profiles call it.
  std::string op_type;              // With its domain, unless that is the default one.
  std::vector<std::string> inputs;  // Those that are present, and then the outer values that its subgraphs use.
  std::vector<std::string> outputs;
  std::vector<std::pair<std::string, std::string>> attributes;  // As text.
};

struct Outline {
  ModelProperties properties;
  std::map<std::string, std::string> metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<OutlineNode> nodes;  // Of the main graph, each after those that it depends on; without Constant nodes.
  std::map<std::string, TensorType> constants;

  // These include subgraphs, and each function once.
  std::map<std::string, int64_t> operator_counts;
  int64_t parameters = 0;  // Elements of constants, but for int64, which holds shapes.
  int64_t parameter_bytes = 0;
};

struct NodeProblem {
  std::string node;
  std::string op_type;
  std::string reason;
};

Outline ReadOutline(const std::string& path);

// Every node whose operator is unknown, or refuses its attributes.
std::vector<NodeProblem> FindRefusedNodes(const std::string& path, const std::vector<CustomOperator>& custom);

// The keys that matter in a map input, as text, if only DictVectorizer nodes read it. Otherwise there are none.
std::vector<std::string> ReadVocabulary(const std::string& path, const std::string& input);

std::vector<std::string> TensorNames(const Outline& outline);

// `node "up/conv2" (Conv)`
std::string Describe(const OutlineNode& node);

// From the message of an error that starts with that description.
NodeProblem ProblemOf(const std::string& node, const std::string& op_type, const std::string& message);

}  // namespace ortlite::cli
