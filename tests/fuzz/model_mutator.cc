#include "tests/fuzz/model_mutator.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/function_ref.h"
#include "ops/registry.h"
#include "tests/fuzz/tensor_mutator.h"

namespace ortlite::fuzz {
namespace {

using proto::AttributeProto;
using proto::GraphProto;
using proto::NodeProto;
using proto::TensorProto;

struct Donors {
  std::vector<proto::ModelProto> models;
  std::map<std::string, std::vector<size_t>> users;               // Among the models, by domain and operator.
  std::map<std::string, std::vector<AttributeProto>> attributes;  // By operator.
};

Donors& TheDonors() {
  static Donors donors;
  return donors;
}

void ForEachGraph(GraphProto& graph, FunctionRef<void(GraphProto&)> visit) {
  visit(graph);
  for (NodeProto& node : *graph.mutable_node()) {
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ForEachGraph(*attribute.mutable_g(), visit);
    }
  }
}

void ForEachName(GraphProto& outer, FunctionRef<void(std::string&)> visit) {
  ForEachGraph(outer, [&](GraphProto& graph) {
    for (auto* list : {graph.mutable_input(), graph.mutable_output()}) {
      for (proto::ValueInfoProto& value : *list) visit(*value.mutable_name());
    }
    for (TensorProto& tensor : *graph.mutable_initializer()) visit(*tensor.mutable_name());
    for (NodeProto& node : *graph.mutable_node()) {
      for (std::string& name : *node.mutable_input()) visit(name);
      for (std::string& name : *node.mutable_output()) visit(name);
    }
  });
}

AttributeProto& AddAttribute(NodeProto& node, const std::string& name, AttributeProto::AttributeType type) {
  AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

template <typename List>
void RemoveOne(List& list, Dice& dice) {
  if (!list.empty()) list.erase(list.begin() + dice.Below(list.size()));
}

// Each public function is one mutation, around a node that is chosen at random.
class Mutator {
 public:
  Mutator(proto::ModelProto& model, Dice& dice) : model_(model), main_(*model.mutable_graph()), dice_(dice) {
    if (main_.node().empty()) main_.add_node()->set_op_type("Identity");
    std::vector<std::pair<GraphProto*, NodeProto*>> nodes;
    ForEachGraph(main_, [&](GraphProto& graph) {
      for (NodeProto& node : *graph.mutable_node()) nodes.emplace_back(&graph, &node);
      for (TensorProto& tensor : *graph.mutable_initializer()) tensors_.push_back(&tensor);
    });
    for (proto::FunctionProto& function : *model.mutable_functions()) {
      for (NodeProto& node : *function.mutable_node()) nodes.emplace_back(&main_, &node);
    }
    std::tie(graph_, node_) = dice.Among(nodes);
  }

  void ChangeAttribute() {
    if (node_->attribute().empty()) return BorrowAttribute();
    AttributeProto& attribute = dice_.Among(*Marked().mutable_attribute());
    if (dice_.OneIn(12)) return RemoveOne(*node_->mutable_attribute(), dice_);
    if (dice_.OneIn(40)) return attribute.set_type(static_cast<AttributeProto::AttributeType>(dice_.Below(15)));
    if (attribute.has_i()) attribute.set_i(dice_.OneIn(6) ? AnyType(dice_) : dice_.Integer(attribute.i()));
    if (attribute.has_f()) attribute.set_f(dice_.Real());
    if (attribute.has_s()) ChangeText(*attribute.mutable_s());
    if (attribute.has_t()) MutateElements(*attribute.mutable_t(), dice_);
    // The lists of ai.onnx.ml must agree in length.
    if (dice_.OneIn(12)) RemoveOne(*attribute.mutable_floats(), dice_);
    if (dice_.OneIn(12)) RemoveOne(*attribute.mutable_strings(), dice_);
    if (!attribute.floats().empty()) dice_.Among(*attribute.mutable_floats()) = dice_.Real();
    if (!attribute.strings().empty()) ChangeText(dice_.Among(*attribute.mutable_strings()));
    if (attribute.ints().empty()) return;
    auto& list = *attribute.mutable_ints();
    const int64_t value = dice_.Integer(dice_.Among(list));
    const int kind = dice_.Below(12);
    if (kind == 0) return RemoveOne(list, dice_);
    if (kind == 1) return list.Add(value);
    if (kind < 5) std::fill(list.begin(), list.end(), value);
    dice_.Among(list) = value;
  }

  void BorrowAttribute() {
    const auto found = TheDonors().attributes.find(node_->op_type());
    if (found == TheDonors().attributes.end()) return ChangeElements();
    const AttributeProto& given = dice_.Among(found->second);
    auto& attributes = *Marked().mutable_attribute();
    const auto same = std::ranges::find(attributes, given.name(), &AttributeProto::name);
    *(same != attributes.end() ? &*same : attributes.Add()) = given;
  }

  void ChangeElements() {
    if (TensorProto* tensor = StoredInput()) MutateElements(*tensor, dice_);
  }

  void ChangeStorage() {
    if (TensorProto* tensor = StoredInput()) MutateStorage(*tensor, dice_);
  }

  // Operators want sizes to agree, so a size usually changes wherever it occurs. Only empty tensors take huge ones.
  void ChangeSize() {
    TensorProto* chosen = StoredInput();
    if (chosen == nullptr || chosen->dims().empty()) return;
    const int axis = dice_.Below(chosen->dims_size());
    const int64_t old = chosen->dims(axis);
    const int64_t size = std::ranges::count(chosen->dims(), 0) > 0 && old != 0 ? dice_.Huge() : dice_.Size();
    const int reach = dice_.Below(4);
    for (TensorProto* tensor : tensors_) {
      std::vector<int64_t> shape(tensor->dims().begin(), tensor->dims().end());
      for (int each = 0; each < std::ssize(shape); ++each) {
        if (shape[each] == old && (reach > 1 || (each == axis && (reach == 1 || tensor == chosen)))) shape[each] = size;
      }
      if (!std::ranges::equal(shape, tensor->dims())) Reshape(*tensor, shape);
    }
  }

  void ChangeRank() {
    TensorProto* chosen = StoredInput();
    if (chosen == nullptr) return;
    const int rank = chosen->dims_size();
    const int axis = dice_.Below(rank + 1);
    const int added = axis < rank && dice_.OneIn(2) ? 0 : (dice_.OneIn(6) ? 1 + dice_.Below(64) : 1);
    const bool all = dice_.OneIn(2);
    for (TensorProto* tensor : tensors_) {
      if (tensor != chosen && !(all && tensor->dims_size() == rank)) continue;
      std::vector<int64_t> shape(tensor->dims().begin(), tensor->dims().end());
      if (added == 0) shape.erase(shape.begin() + axis);
      shape.insert(shape.begin() + axis, added, 1);
      Reshape(*tensor, shape);
    }
  }

  void ChangeType() {
    TensorProto* chosen = StoredInput();
    if (chosen == nullptr) return;
    const int old = chosen->data_type();
    const int type = AnyType(dice_);
    const bool all = !dice_.OneIn(4);
    for (TensorProto* tensor : tensors_) {
      if (tensor == chosen || (all && tensor->data_type() == old)) Retype(*tensor, type);
    }
  }

  // A view of repeated elements, which may be far larger than memory.
  void ExpandInput() {
    TensorProto* tensor = StoredInput();
    if (tensor == nullptr || tensor->dims().empty()) return;
    std::vector<int64_t> shape(tensor->dims().begin(), tensor->dims().end());
    int64_t& size = dice_.Among(shape);
    size = 1;
    Reshape(*tensor, shape);
    size = dice_.OneIn(3) ? dice_.Size() : dice_.Huge();
    NodeProto& expand = *graph_->add_node();
    expand.set_op_type("Expand");
    expand.add_input(tensor->name());
    expand.add_input(NewName());
    expand.add_output(NewName());
    *graph_->add_initializer() = IntegerList(expand.input(1), shape);
    std::ranges::replace(*node_->mutable_input(), expand.input(0), expand.output(0));
  }

  void Rewire() {
    std::vector<std::string> names;
    ForEachName(main_, [&](const std::string& name) { names.push_back(name); });
    const std::string name = names.empty() || dice_.OneIn(4) ? "" : dice_.Among(names);
    auto& inputs = *Marked().mutable_input();
    if (inputs.empty() || dice_.OneIn(3)) return node_->add_input(name);
    if (dice_.OneIn(4)) return inputs.RemoveLast();
    dice_.Among(inputs) = name;
  }

  void ChangeOutputs() {
    if (dice_.OneIn(4)) return RemoveOne(*graph_->mutable_output(), dice_);
    if (node_->output().empty() || dice_.OneIn(2)) Marked().add_output(NewName());
    graph_->add_output()->set_name(dice_.Among(node_->output()));
  }

  void SwapOperator() {
    const OpSchema& schema = dice_.Among(Registry::Global().schemas());
    Marked().set_op_type(std::string(schema.name));
    node_->set_domain(std::string(schema.domain));
    while (node_->input_size() > schema.inputs.max) node_->mutable_input()->RemoveLast();
    while (!node_->input().empty() && node_->input_size() < schema.inputs.min) {
      node_->add_input(std::string(dice_.Among(node_->input())));
    }
  }

  // Puts another model's graph in front of one of the node's inputs, or behind one of its outputs.
  void Graft() {
    if (TheDonors().models.empty() || node_->input().empty() || node_->output().empty()) return;
    GraphProto donor = dice_.Among(TheDonors().models).graph();
    if (donor.node().empty() || donor.node(0).input().empty() || donor.output().empty()) return;
    const std::string prefix = NewName();
    ForEachName(donor, [&](std::string& name) { name.insert(0, name.empty() ? "" : prefix); });
    std::string& entry = *donor.mutable_node(0)->mutable_input(0);
    if (dice_.OneIn(2)) {
      std::string& input = dice_.Among(*Marked().mutable_input());
      if (!dice_.OneIn(4)) entry = input;
      input = donor.output(0).name();
    } else {
      entry = node_->output(0);
      for (proto::ValueInfoProto& output : *graph_->mutable_output()) {
        if (output.name() == entry) output.set_name(donor.output(0).name());
      }
    }
    graph_->mutable_node()->MergeFrom(donor.node());
    graph_->mutable_initializer()->MergeFrom(donor.initializer());
    if (graph_ == &main_) main_.mutable_input()->MergeFrom(donor.input());
  }

  // Moves the node into both branches of an If, or into the body of a Loop.
  void Nest() {
    NodeProto outer;
    *outer.mutable_output() = node_->output();
    GraphProto body;
    NodeProto& inner = *body.add_node() = *node_;
    TensorProto& control = *graph_->add_initializer() = IntegerList(NewName(), {dice_.Integer(1)});
    outer.add_input(control.name());
    const bool loops = dice_.OneIn(2);
    if (loops) {
      outer.add_input("");
      for (int input = 0; input < 2; ++input) body.add_input()->set_name(NewName());
      body.add_output()->set_name(body.input(1).name());
    } else {
      Retype(control, TensorProto::BOOL);
    }
    for (std::string& name : *inner.mutable_output()) body.add_output()->set_name(name = NewName());
    outer.set_op_type(loops ? "Loop" : "If");
    *AddAttribute(outer, loops ? "body" : "then_branch", AttributeProto::GRAPH).mutable_g() = body;
    if (!loops) *AddAttribute(outer, "else_branch", AttributeProto::GRAPH).mutable_g() = body;
    *node_ = outer;
  }

  // Moves the node into a function, which gets the attributes from its call.
  void Outline() {
    proto::FunctionProto& function = *model_.add_functions();
    function.set_name(NewName());
    NodeProto& inner = *function.add_node() = *node_;
    for (std::string& name : *inner.mutable_input()) function.add_input(name = NewName());
    for (std::string& name : *inner.mutable_output()) function.add_output(name = NewName());
    for (AttributeProto& attribute : *inner.mutable_attribute()) attribute.set_ref_attr_name(attribute.name());
    node_->set_op_type(function.name());
    node_->clear_domain();
  }

  void ChangeOpset() {
    for (proto::OperatorSetIdProto& import : *model_.mutable_opset_import()) {
      if (import.domain() == node_->domain())
        import.set_version(dice_.Below(import.domain().empty() ? kNewestOpset + 3 : 7));
    }
    if (dice_.OneIn(8)) model_.set_ir_version(dice_.Below(15));
  }

  void ChangeSettings() { model_.set_model_version(dice_.Below(1 << 24)); }

 private:
  NodeProto& Marked() {
    node_->set_doc_string(std::string(kMutated));
    return *node_;
  }

  std::string NewName() { return "n" + std::to_string(dice_.Below(1 << 20)); }

  TensorProto* StoredInput() {
    std::vector<TensorProto*> read;
    for (TensorProto* tensor : tensors_) {
      if (std::ranges::count(node_->input(), tensor->name()) > 0) read.push_back(tensor);
    }
    if (read.empty()) return tensors_.empty() ? nullptr : dice_.Among(tensors_);
    Marked();
    return dice_.Among(read);
  }

  void ChangeText(std::string& text) {
    constexpr std::string_view kLetters = "ijk.,-> (*\\\xff";
    if (!text.empty() && dice_.OneIn(2)) text.erase(dice_.Below(std::ssize(text)), 1);
    if (dice_.OneIn(2)) text.insert(dice_.Below(std::ssize(text) + 1), 1, dice_.Among(kLetters));
  }

  proto::ModelProto& model_;
  GraphProto& main_;
  Dice& dice_;
  std::vector<TensorProto*> tensors_;
  GraphProto* graph_ = nullptr;
  NodeProto* node_ = nullptr;
};

struct Mutation {
  void (Mutator::*apply)();
  int weight;
};

constexpr std::array kMutations = {Mutation{&Mutator::ChangeAttribute, 16},
                                   Mutation{&Mutator::BorrowAttribute, 10},
                                   Mutation{&Mutator::ChangeElements, 14},
                                   Mutation{&Mutator::ChangeSize, 20},
                                   Mutation{&Mutator::ChangeRank, 4},
                                   Mutation{&Mutator::ChangeType, 5},
                                   Mutation{&Mutator::ExpandInput, 5},
                                   Mutation{&Mutator::Rewire, 4},
                                   Mutation{&Mutator::Graft, 6},
                                   Mutation{&Mutator::SwapOperator, 2},
                                   Mutation{&Mutator::ChangeOutputs, 2},
                                   Mutation{&Mutator::ChangeOpset, 2},
                                   Mutation{&Mutator::ChangeStorage, 1},
                                   Mutation{&Mutator::Nest, 1},
                                   Mutation{&Mutator::Outline, 1},
                                   Mutation{&Mutator::ChangeSettings, 7}};

}  // namespace

void AddDonor(const proto::ModelProto& model) {
  TheDonors().models.push_back(model);
  for (const NodeProto& node : model.graph().node()) {
    TheDonors().users[node.domain() + ":" + node.op_type()].push_back(TheDonors().models.size() - 1);
    for (const AttributeProto& attribute : node.attribute())
      TheDonors().attributes[node.op_type()].push_back(attribute);
  }
}

void ReplaceByDonor(proto::ModelProto& model, Dice& dice) {
  const auto& users = TheDonors().users;
  if (users.empty()) return;
  model = TheDonors().models[dice.Among(std::next(users.begin(), dice.Below(std::ssize(users)))->second)];
}

void Mutate(proto::ModelProto& model, Dice& dice) {
  int percent = dice.Below(100);
  for (const Mutation& mutation : kMutations) {
    if ((percent -= mutation.weight) < 0) return (Mutator(model, dice).*mutation.apply)();
  }
}

}  // namespace ortlite::fuzz
