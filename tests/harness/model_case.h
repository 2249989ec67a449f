// A small ONNX model that is written in a test and loaded through the public API.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/node_def.h"
#include "ortlite/model.h"

namespace ortlite::testing {

// Values go by their names. Types and shapes are left open.
class ModelCase {
 public:
  using Names = std::vector<std::string>;

  ModelCase();
  ~ModelCase();

  std::string Input(const std::string& name);
  std::string Constant(const Tensor& tensor, std::string name = "");  // Under an input's name, its default.
  std::string IntList(const std::vector<int64_t>& values);

  // Attributes may be numbers, lists of integers and strings. Subgraphs may use the names of this graph.
  std::string Add(const std::string& op_type, const Names& inputs, const Attributes& attributes = {},
                  const std::vector<std::pair<std::string, const ModelCase*>>& subgraphs = {});

  ModelCase& Output(const std::string& name);

  std::string Bytes() const;
  Model Load(const ModelOptions& options = {}) const;

 private:
  struct Message;
  std::unique_ptr<Message> message_;
};

}  // namespace ortlite::testing
