// What the kernel of a client's custom operator may ask about its node, and about a run.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bindings/onnxruntime/arguments.h"
#include "bindings/onnxruntime/logger.h"
#include "bindings/onnxruntime/signature.h"
#include "bindings/onnxruntime/types.h"
#include "bindings/onnxruntime/value.h"
#include "ops/custom.h"

namespace ortlite::onnxruntime {

// What all nodes of one session share.
struct KernelSetting {
  OrtLogger logger;
  Entries entries;
};

struct OrtOpAttr {
  const AttributeValue* value;
};

// Kernels keep a reference to it, so it lives as long as they do.
struct OrtKernelInfo {
  std::shared_ptr<const KernelSetting> setting;
  std::shared_ptr<const DescribedNode> node;
  std::string domain;
  Signature signature;
  DescribedNode::Types types;       // The node's, with those filled in that the operator or the inputs decide.
  std::vector<OrtValue> constants;  // For each input; empty where it is none.
};

struct OrtKernelContext {
  const OrtKernelInfo& info;
  std::vector<OrtValue> inputs;  // Empty where absent.
  std::vector<OrtValue> outputs;
  std::vector<DType> output_types;
};

// The interface passes it as a constant, and yet writes to it.
struct OrtShapeInferContext {
  const OrtKernelInfo& info;
  mutable std::vector<OrtTensorTypeAndShapeInfo> inputs;
  mutable std::vector<OrtTensorTypeAndShapeInfo> outputs;
  mutable std::map<std::string, OrtOpAttr> attributes;  // Those that were asked for.
};

}  // namespace ortlite::onnxruntime
