// Changes to a model that mostly keep it loadable, so that they reach the operators.
#pragma once

#include <ortlite_onnx.pb.h>

#include <string_view>

#include "tests/fuzz/dice.h"

namespace ortlite::fuzz {

// The doc_string of a node whose attributes, wiring or stored inputs have been changed.
inline constexpr std::string_view kMutated = "mutated";

// Offers the nodes and attributes of a model to later mutations.
void AddDonor(const proto::ModelProto& model);

// Each operator is as likely as any other to be in the replacement.
void ReplaceByDonor(proto::ModelProto& model, Dice& dice);

void Mutate(proto::ModelProto& model, Dice& dice);

}  // namespace ortlite::fuzz
