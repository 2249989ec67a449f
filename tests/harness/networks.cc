#include "tests/harness/networks.h"

#include "tests/harness/model_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

class Layers : public ModelCase {
 public:
  std::string Weights(const Shape& shape) { return Constant(Random(shape, ++seed_)); }

  std::string Conv(const std::string& x, const Shape& weights, const Attributes& attributes = {}) {
    return Add("Conv", {x, Weights(weights), Weights({weights[0]})}, attributes);
  }

  std::string Linear(const std::string& x, int64_t inputs, int64_t outputs) {
    return Add("Add", {Add("MatMul", {x, Weights({inputs, outputs})}), Weights({outputs})});
  }

  std::string Norm(const char* op_type, const std::string& x, int64_t channels) {
    return Add(op_type, {x, Weights({channels}), Weights({channels})});
  }

 private:
  int seed_ = 0;
};

Model LoadImageNetwork(const ModelOptions& options) {
  Layers net;
  const Attributes same = {{"auto_pad", "SAME_UPPER"}};
  const std::string padded =
      net.Add("Pad", {net.Input("x"), net.IntList({0, 0, 3, 3, 0, 0, 3, 3})}, {{"mode", "reflect"}});
  const std::string stem = net.Add("Relu", {net.Norm("InstanceNormalization", net.Conv(padded, {32, 3, 7, 7}), 32)});
  std::string x = net.Add("Add", {net.Conv(stem, {32, 32, 3, 3}, same), stem});
  x = net.Add("Relu", {net.Conv(x, {96, 32, 1, 1})});
  x = net.Conv(x, {96, 1, 3, 3}, {{"group", 96}, {"auto_pad", "SAME_UPPER"}});
  x = net.Add("MaxPool", {net.Add("Concat", {x, stem}, {{"axis", 1}})},
              {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
  const std::string features = net.Add("Flatten", {net.Add("GlobalAveragePool", {x})});
  net.Output(net.Add("Softmax", {net.Add("Gemm", {features, net.Weights({10, 128})}, {{"transB", 1}})}));
  x = net.Add("ConvTranspose", {x, net.Weights({128, 16, 2, 2})}, {{"strides", Ints{2, 2}}});
  x = net.Add("Resize", {x, "", net.Constant(Tensor::From<float>({4}, {1, 1, 2, 2}))}, {{"mode", "linear"}});
  return net.Output(net.Conv(x, {3, 16, 3, 3})).Load(options);
}

Model LoadVocoder(const ModelOptions& options) {
  Layers net;
  std::string x = net.Conv(net.Input("x"), {64, 20, 7}, {{"pads", Ints{3, 3}}});
  x = net.Add("ConvTranspose", {net.Add("LeakyRelu", {x}), net.Weights({64, 32, 16})}, {{"strides", Ints{8}}});
  const std::string padded =
      net.Add("Pad", {net.Add("LeakyRelu", {x}), net.IntList({0, 0, 3, 0, 0, 3})}, {{"mode", "reflect"}});
  x = net.Add("Add", {x, net.Conv(padded, {32, 32, 3}, {{"dilations", Ints{3}}})});
  return net.Output(net.Conv(x, {1, 32, 7})).Load(options);
}

Model LoadTransformer(const ModelOptions& options) {
  constexpr int64_t kWidth = 128;
  Layers net;
  const std::string tokens = net.Input("tokens");
  const std::string real = net.Add("Greater", {tokens, net.IntList({0})});
  const std::string steps = net.Add("Gather", {net.IntList({0, 1, 1, 1, 1, 1, 1, 1, 1, 1}), tokens});
  const std::string positions = net.Add("CumSum", {steps, net.IntList({1})});
  const std::string mask = net.Add("Where", {real, net.Weights({1}), net.Constant(Tensor::From<float>({}, {-1e4F}))});
  std::string x = net.Add("Add", {net.Add("Gather", {net.Weights({10, kWidth}), tokens}),
                                  net.Add("Gather", {net.Weights({129, kWidth}), positions})});
  for (int layer = 0; layer < 2; ++layer) {
    const std::string split =
        net.Add("Concat", {net.Add("Shape", {x}, {{"end", 2}}), net.IntList({4, -1})}, {{"axis", 0}});
    const auto heads = [&](const Ints& order) {
      return net.Add("Transpose", {net.Add("Reshape", {net.Linear(x, kWidth, kWidth), split})}, {{"perm", order}});
    };
    const std::string scores = net.Add("Add", {net.Add("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), mask});
    std::string y = net.Add("MatMul", {net.Add("Softmax", {scores}), heads({0, 2, 1, 3})});
    y = net.Add("Reshape", {net.Add("Transpose", {y}, {{"perm", Ints{0, 2, 1, 3}}}), net.Add("Shape", {x})});
    y = net.Linear(net.Add("Gelu", {net.Linear(y, kWidth, 256)}), 256, kWidth);
    x = net.Norm("LayerNormalization", net.Add("Add", {x, y}), kWidth);
  }
  return net.Output(x).Output(net.Add("ReduceMean", {x, net.IntList({1})})).Load(options);
}

}  // namespace

const std::vector<Network>& Networks() {
  using Inputs = std::vector<NamedValue>;
  static const std::vector<Network> networks = {{"image", LoadImageNetwork,
                                                 [](int64_t size) {
                                                   return Inputs{Random({1, 3, 20, size})};
                                                 }},
                                                {"vocoder", LoadVocoder,
                                                 [](int64_t size) {
                                                   return Inputs{Random({1, 20, size})};
                                                 }},
                                                {"transformer", LoadTransformer, [](int64_t size) {
                                                   return Inputs{Random({1, size}, 0, DType::kInt64)};
                                                 }}};
  return networks;
}

}  // namespace ortlite::testing
