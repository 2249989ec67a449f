// Reductions, searches, scans and norms in every type, and in the shapes that get kernels of their own.
#include <gtest/gtest.h>

#include <cmath>

#include "core/tensor/convert.h"
#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

using enum DType;

DType AnyNumericType(Dice& dice) {
  return dice.Pick({kFloat32, kFloat32, kFloat64, kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64});
}

Tensor Converted(const Tensor& floats, DType dtype) {
  const std::vector<double> values = Widen<double>(floats);
  return Numbers(dtype, floats.shape(), values);
}

// Whole numbers with many ties, or from all of an integer type's range. Floats may be special.
Tensor AnyValues(DType dtype, const Shape& shape, Dice& dice) {
  Tensor floats = dice.Floats(shape, dice.Pick({1.0F, 20.0F, 1e6F}));
  for (float& value : floats.values<float>()) value = std::round(value);
  if (kFloatTypes.Has(dtype)) return Converted(Spoiled(floats, dice), dtype);
  std::vector<uint64_t> bits = Widen<uint64_t>(Converted(floats, kInt64));
  const uint64_t factor = dice.Pick<uint64_t>({1, 0x9e3779b97f4a7c15});
  for (uint64_t& value : bits) value *= factor;
  Tensor tensor = Converted(floats, dtype);
  Narrow(bits, tensor);
  return tensor;
}

// Long lines, narrow columns, wide ones, and anything small.
Shape AnyShape(Dice& dice) {
  if (dice.OneIn(2)) return RandomShape(dice, dice.Between(1, 4));
  return dice.Pick<Shape>({{2, 5003}, {1500, 3}, {2, 300, 5}, {19, 1100}, {3, 4, 150}, {3, 2, 9, 21}});
}

TEST(CpuFolds, EveryReductionAndType) {
  ForEachSeed(300, [](Dice& dice) {
    const std::string name =
        dice.Pick({"Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"});
    const bool is_real = name == "L2" || name.starts_with("Log");
    const DType dtype = is_real ? dice.Pick({kFloat32, kFloat64}) : AnyNumericType(dice);
    const Shape shape = AnyShape(dice);
    const Tensor data =
        kFloatTypes.Has(dtype)
            ? Converted(Spoiled(dice.Floats(shape, name == "Prod" ? 0.01F : 1, name == "L1" ? 0 : 1), dice), dtype)
            : AnyValues(dtype, shape, dice);
    GraphCase graph;
    const std::vector<ValueId> inputs = {Shuffled(graph, data, dice), graph.IntList(SomeAxes(dice, std::ssize(shape)))};
    graph.Output(graph.Add("Reduce" + name, inputs, {{"keepdims", dice.Between(0, 1)}}));
    ExpectKernel(graph, "reduce");
    ExpectNear(graph, dtype == kFloat64 ? 1e-12 : 1e-5);
  });
}

TEST(CpuFolds, RootsAndLogarithmsOfIntegersAndExtremesOfBools) {
  const Tensor counts = Counting({5, 70}, kInt32);
  for (const char* name : {"ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMin"}) {
    for (const int64_t axis : {0, 1}) {
      GraphCase graph;
      const bool of_bools = name == std::string("ReduceMax") || name == std::string("ReduceMin");
      graph.Output(graph.Add(name, {graph.Input(of_bools ? Converted(counts, kBool) : counts), graph.IntList({axis})}));
      ExpectKernel(graph, "reduce folds");
      ExpectNear(graph, 0);
    }
  }
}

TEST(CpuFolds, FewResultsAreSharedWithTheSameBits) {
  const std::vector<std::pair<Shape, Ints>> cases = {{{1, 200, 201, 3}, {1, 2}},
                                                     {{1, 70, 71, 40}, {1, 2}},
                                                     {{150001}, {0}},
                                                     {{5, 2, 20001}, {0, 2}},
                                                     {{70, 1030}, {0}}};
  for (const auto& [shape, axes] : cases) {
    GraphCase graph;
    const ValueId x = graph.Input(Random(shape));
    for (const char* name : {"ReduceMean", "ReduceMin", "ReduceL1"})
      graph.Output(graph.Add(name, {x, graph.IntList(axes)}));
    ExpectKernel(graph, "reduce folds");
    ExpectNear(graph);
    graph.ExpectSameOnAnyThreads();
  }
}

TEST(CpuFolds, PartsThatOverflowAreDoneAgainInOrder) {
  for (const bool product : {false, true}) {
    std::vector<double> values(2048, product ? 0x1p100 : 0x1p127);
    for (size_t index = 2; index < values.size(); index += 4)
      values[index] = values[index + 1] = product ? 0x1p-100 : -0x1p127;
    GraphCase graph;
    graph.Output(graph.Add(product ? "ReduceProd" : "ReduceSum",
                           {graph.Input(Numbers(kFloat32, {1024, 2}, values)), graph.IntList({0})}));
    graph.Expect({Numbers(kFloat32, {1, 2}, std::vector<double>(2, product ? 1 : 0))}, 0);
  }
}

TEST(CpuFolds, ArgMaxAndArgMinOfEveryType) {
  ForEachSeed(200, [](Dice& dice) {
    const DType dtype = AnyNumericType(dice);
    const Shape shape = AnyShape(dice);
    GraphCase graph;
    const ValueId x = Shuffled(graph, AnyValues(dtype, shape, dice), dice);
    const Attributes attributes = {{"axis", dice.Between(0, std::ssize(shape) - 1)},
                                   {"keepdims", dice.Between(0, 1)},
                                   {"select_last_index", dice.Between(0, 1)}};
    graph.Output(graph.Add(dice.Pick({"ArgMax", "ArgMin"}), {x}, attributes));
    ExpectKernel(graph, "arg_reduce");
    ExpectNear(graph, 0);
  });
}

TEST(CpuFolds, TopKOfEveryType) {
  ForEachSeed(150, [](Dice& dice) {
    const DType dtype = AnyNumericType(dice);
    const Shape shape = {dice.Between(1, 3), dice.Pick({5, 64, 100, 1100, 5003})};
    const int64_t count = std::min<int64_t>(shape[1], dice.Pick({1, 3, 17, 65, 300, 5003}));
    GraphCase graph;
    const Tensor data = dice.OneIn(8) ? Counting(shape, dtype) : AnyValues(dtype, shape, dice);
    const std::vector<ValueId> inputs = {Shuffled(graph, data, dice), graph.IntList({count})};
    for (const ValueId output : graph.AddMany("TopK", 2, inputs, {{"largest", dice.Between(0, 1)}}))
      graph.Output(output);
    ExpectKernel(graph, "top_k");
    ExpectNear(graph, 0);
  });
}

TEST(CpuFolds, ScansHaveTheBitsOfTheReference) {
  ForEachSeed(120, [](Dice& dice) {
    const DType dtype = dice.Pick({kFloat32, kFloat64, kInt32, kUint32, kInt64, kUint64});
    const Shape shape = AnyShape(dice);
    const Tensor data = kFloatTypes.Has(dtype) ? Converted(Spoiled(dice.Floats(shape, 0.1F, 1), dice), dtype)
                                               : AnyValues(dtype, shape, dice);
    const bool product = dice.OneIn(3);
    GraphCase graph;
    const std::vector<ValueId> inputs = {Shuffled(graph, data, dice),
                                         graph.IntList({dice.Between(0, std::ssize(shape) - 1)})};
    graph.Output(graph.Add(product ? "CumProd" : "CumSum", inputs,
                           {{"exclusive", dice.Between(0, 1)}, {"reverse", dice.Between(0, 1)}}));
    ExpectKernel(graph, product ? "cumprod" : "cumsum");
    ExpectNear(graph, 0);
  });
}

TEST(CpuFolds, SoftmaxAndNormsInFloat64) {
  ForEachSeed(60, [](Dice& dice) {
    const Shape shape = RandomShape(dice, dice.Between(1, 3));
    const std::string name = dice.Pick({"Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization"});
    GraphCase graph;
    std::vector<ValueId> inputs = {
        Shuffled(graph, Converted(Spoiled(dice.Floats(shape, dice.Pick({1.0F, 900.0F})), dice), kFloat64), dice)};
    if (name.ends_with("Normalization")) inputs.push_back(graph.Parameter(Numbers(kFloat64, {1}, {3})));
    graph.Output(graph.Add(name, inputs, {{"axis", dice.Between(0, std::ssize(shape) - 1)}}));
    ExpectKernel(graph, "float64 rows");
    ExpectNear(graph, 1e-12);
  });
}

TEST(CpuNorm, PlanarImagesStayPlanar) {
  ForEachSeed(40, [](Dice& dice) {
    const Shape shape = dice.Pick<Shape>({{2, 6, 13, 11}, {1, 2, 16501}, {1, 4, 5, 6, 7}});
    Shape by_channel(shape.size() - 1, 1);
    by_channel[0] = shape[1];
    GraphCase graph;
    const float spread = dice.Pick({1.0F, 1.0F, 1e30F});
    const ValueId data = graph.Input(Spoiled(dice.Floats(shape, spread, dice.Pick({0.0F, 10.0F})), dice));
    const std::vector<ValueId> inputs = {data, graph.Constant(dice.Floats({shape[1]})),
                                         graph.Constant(dice.Floats({shape[1]}))};
    ValueId x = dice.OneIn(2) ? graph.Add("InstanceNormalization", inputs)
                              : graph.Add("GroupNormalization", inputs, {{"num_groups", dice.Between(1, 2)}});
    if (dice.OneIn(2)) x = graph.Add("Add", {x, graph.Input(dice.Floats(shape))});
    const std::string activation = dice.Pick({"Identity", "Relu", "Tanh", "PRelu"});
    graph.Output(activation == "PRelu" ? graph.Add(activation, {x, graph.Constant(dice.Floats(by_channel))})
                                       : graph.Add(activation, {x}));
    ExpectKernel(graph, "norm planes");
    ExpectNear(graph);
    graph.ExpectSameOnAnyThreads();
  });
}

}  // namespace
}  // namespace ortlite::testing
