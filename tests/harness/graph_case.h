// The differential harness: a small graph, run on the reference kernels and on every instruction set, with its
// parameters constant and fed, on one thread and on several, and with guard bytes around every buffer.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/node_def.h"
#include "ortlite/session.h"

namespace ortlite {
class Backend;
}

namespace ortlite::testing {

// How to run a GraphCase.
struct Way {
  ModelOptions options;
  int threads = 1;
  bool feed_parameters = false;
  bool feed_inputs = true;
  bool guarded = true;
  bool own_threads = false;                      // As many as asked for, even on fewer cores.
  std::shared_ptr<const Backend> first_backend;  // Asked before all others.

  std::string Describe() const;
};

// The reference kernels first.
std::vector<Way> AllWays();

class GraphCase {
 public:
  explicit GraphCase(int opset = 0);  // By default the newest.

  ValueId Input(Value value = {});   // In a subgraph the value does not matter.
  ValueId Parameter(Tensor tensor);  // Constant in some ways and fed in others.
  ValueId Constant(Tensor tensor);
  ValueId Scalar(float value);
  ValueId IntList(const std::vector<int64_t>& values);

  // An operator's type may be "domain:Name". kNoValue is an absent input.
  ValueId Add(std::string_view op_type, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> AddMany(std::string_view op_type, int outputs, std::vector<ValueId> inputs,
                               Attributes attributes = {});

  // A node with subgraphs, by attribute name. The last inputs of each subgraph are `captures`.
  std::vector<ValueId> AddWithSubgraphs(std::string_view op_type, int outputs, std::vector<ValueId> inputs,
                                        const std::vector<std::pair<std::string, GraphCase>>& subgraphs,
                                        const std::vector<ValueId>& captures = {}, Attributes attributes = {});

  GraphCase& Output(ValueId value, ValueInfo declared = {});

  // The graph in which every Input and Parameter is an input.
  Graph WithOpenInputs() const;

  std::vector<Value> Run(const Way& way, std::vector<StepProfile>* profile = nullptr) const;

  // The names of the kernels that run, in order, with the best instruction set and constant parameters.
  std::vector<std::string> Kernels() const;

  // A float may differ by `tolerance` times the larger of 1 and the expected value.
  void Expect(const std::vector<Value>& outputs, double tolerance = 1e-5) const;

  // The same, but times the largest finite value of its tensor, since sums cancel.
  void ExpectSameAsReference(double tolerance = 1e-5) const;

  // The results on 2, 3 and 8 threads have the very bits of those on one.
  void ExpectSameOnAnyThreads() const;

  void ExpectError(std::string_view text) const;

 private:
  struct Feed {
    ValueId id;
    Value value;
    bool parameter;
  };

  int opset_;
  Graph graph_;
  std::vector<Feed> feeds_;
  std::vector<ValueInfo> declared_outputs_;
};

// Why `got` is not `want`, or nothing. A float may differ by `tolerance` times the larger of `scale` and its own size.
std::string Mismatch(const Value& got, const Value& want, double tolerance, double scale = 1);

}  // namespace ortlite::testing
