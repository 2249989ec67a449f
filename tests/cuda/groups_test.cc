// Reductions, norms, softmax, running sums, pooling and Resize.
#include <limits>

#include "core/tensor/convert.h"
#include "tests/cuda/cuda_case.h"

namespace ortlite::testing {
namespace {

// An input of this shape that lies with its channels first or last.
ValueId Image(GraphCase& graph, const Tensor& data, bool channels_last) {
  if (!channels_last) return graph.Input(data);
  const int rank = data.rank();
  Shape shape = data.shape();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Ints order = {0, rank - 1};
  for (int axis = 1; axis < rank - 1; ++axis) order.push_back(axis);
  return graph.Add("Transpose", {graph.Input(data.Reshaped(shape))}, {{"perm", order}});
}

TEST(CudaReduce, EveryKind) {
  for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kInt32}) {
    std::vector<std::string> kinds = {"Sum", "Mean", "Max", "Min", "Prod", "L1", "SumSquare"};
    if (dtype == DType::kFloat32) kinds.insert(kinds.end(), {"L2", "LogSum"});
    GraphCase graph;
    const ValueId x = graph.Input(Random({3, 5, 7}, 0, dtype));
    for (const std::string& kind : kinds) {
      graph.Output(graph.Add("Reduce" + kind, {x, graph.IntList({1})}));
      graph.Output(graph.Add("Reduce" + kind, {x, graph.IntList({0, 2})}, {{"keepdims", 0}}));
    }
    ExpectOnCuda(graph, "reduce");
  }
}

TEST(CudaReduce, LargeGroupsInShares) {
  ExpectOnCuda("ReduceSum", {Random({20011})}, {}, "reduce in shares");
  ExpectOnCuda("ReduceMax", {Random({3, 9001}, 0, DType::kInt64), IntsTensor({1})}, {}, "reduce in shares");
  ExpectOnCuda("ReduceMean", {Random({1500, 37}), IntsTensor({0})}, {}, "reduce in shares");
}

TEST(CudaReduce, ExtremesKeepNan) {
  Tensor data = Random({3, 300});
  data.values<float>()[411] = std::numeric_limits<float>::quiet_NaN();
  for (const char* op_type : {"ReduceMax", "ReduceMin"})
    ExpectOnCuda(op_type, {data, IntsTensor({1})}, {}, "reduce", 0);
}

TEST(CudaNorm, InstanceAndGroup) {
  for (const bool channels_last : {false, true}) {
    for (const Shape& shape : {Shape{2, 6, 5, 3}, Shape{1, 36, 4, 4}, Shape{1, 4, 95, 91}, Shape{2, 6, 70, 65}}) {
      SCOPED_TRACE(ToString(shape));
      GraphCase graph;
      const ValueId x = Image(graph, Random(shape), channels_last);
      const ValueId scale = graph.Parameter(Random({shape[1]}, 1));
      const ValueId bias = graph.Parameter(Random({shape[1]}, 2));
      const ValueId instance = graph.Add("Add", {graph.Add("InstanceNormalization", {x, scale, bias}), x});
      graph.Output(graph.Add("PRelu", {instance, graph.Constant(Random({shape[1], 1, 1}, 3))}));
      graph.Output(graph.Add("HardSwish", {graph.Add("GroupNormalization", {x, scale, bias}, {{"num_groups", 2}})}));
      ExpectOnCuda(graph, shape[2] > 10 ? "norm in shares" : "norm");
    }
  }
}

TEST(CudaNorm, LayerAndRms) {
  for (const int64_t width : {1, 7, 768}) {
    GraphCase graph;
    const ValueId x = graph.Input(Random({2, 3, width}));
    graph.Output(
        graph.Add("LayerNormalization", {x, graph.Parameter(Random({width}, 1)), graph.Parameter(Random({width}, 2))}));
    graph.Output(graph.Add("RMSNormalization", {x, graph.Parameter(Random({3, width}, 1))}, {{"axis", 1}}));
    ExpectOnCuda(graph, "norm");
  }
}

TEST(CudaNorm, ALargeMeanKeepsTheVariance) {
  Tensor data = Random({2, 500});
  for (float& value : data.values<float>()) value += 1e6F;
  ExpectOnCuda("LayerNormalization", {data, Counting({500})}, {}, "norm");
}

TEST(CudaSoftmax, AlongEachAxis) {
  Tensor data = Random({3, 1100, 5});
  for (float& value : data.values<float>()) value *= 50;
  std::fill_n(data.values<float>().begin(), 7, -std::numeric_limits<float>::infinity());
  for (const int axis : {0, 1, 2}) {
    for (const char* op_type : {"Softmax", "LogSoftmax"}) ExpectOnCuda(op_type, {data}, {{"axis", axis}}, "softmax");
  }
  ExpectOnCuda("Softmax", {Random({3, 1100})}, {}, "softmax");
}

TEST(CudaScan, EveryDirection) {
  for (const DType dtype : {DType::kFloat32, DType::kInt64}) {
    for (int form = 0; form < 8; ++form) {
      ExpectOnCuda(form < 4 ? "CumSum" : "CumProd",
                   {Random({3, 6, 4}, 0, dtype), ScalarTensor(DType::kInt64, form % 3)},
                   {{"exclusive", form & 1}, {"reverse", form >> 1 & 1}}, "scan");
    }
  }
}

TEST(CudaPool, MaximumAndAverage) {
  for (const bool channels_last : {false, true}) {
    for (const Shape& shape : {Shape{2, 3, 11}, Shape{2, 8, 9, 7}, Shape{1, 4, 5, 6, 7}}) {
      const size_t rank = shape.size() - 2;
      GraphCase graph;
      const ValueId x = Image(graph, Random(shape), channels_last);
      const Attribute kernel("kernel_shape", Ints(rank, 3));
      const Attribute strides("strides", Ints(rank, 2));
      graph.Output(graph.Add("MaxPool", {x}, {kernel, strides, {"pads", Ints(2 * rank, 1)}, {"ceil_mode", 1}}));
      graph.Output(graph.Add("MaxPool", {x}, {kernel, {"dilations", Ints(rank, 2)}}));
      for (const int counted : {0, 1}) {
        graph.Output(graph.Add(
            "AveragePool", {x},
            {kernel, strides, {"pads", Ints(2 * rank, 4)}, {"ceil_mode", 1}, {"count_include_pad", counted}}));
      }
      ExpectOnCuda(graph, "pool");
    }
  }
  ExpectOnCuda("MaxPool", {Random({1, 1, 3})}, {{"kernel_shape", Ints{2}}, {"pads", Ints{3, 3}}}, "pool", 0);
}

TEST(CudaSampling, LongAxesGetTheirTablesInEachRun) {
  GraphCase graph;
  const ValueId x = graph.Input(Random({1, 1, 17'000}));
  graph.Output(
      graph.Add("AveragePool", {x}, {{"kernel_shape", Ints{3}}, {"dilations", Ints{2}}, {"pads", Ints{3, 1}}}));
  const ValueId scales = graph.Constant(Tensor::From<float>({3}, {1, 1, 0.97F}));
  graph.Output(graph.Add("Resize", {x, kNoValue, scales}, {{"mode", "nearest"}}));
  graph.Output(
      graph.Add("Resize", {x, kNoValue, kNoValue, graph.IntList({1, 1, 300})}, {{"mode", "cubic"}, {"antialias", 1}}));
  ExpectOnCuda(graph, "resize");
}

TEST(CudaResize, EveryMode) {
  for (const bool channels_last : {false, true}) {
    for (const std::string mode : {"nearest", "linear", "cubic"}) {
      GraphCase graph;
      const ValueId x = Image(graph, Random({2, 4, 3, 6, 5}), channels_last);
      const auto resize = [&](const Ints& sizes, int antialias) {
        graph.Output(graph.Add("Resize", {x, kNoValue, kNoValue, graph.IntList(sizes)},
                               {{"mode", mode}, {"antialias", antialias}}));
      };
      resize({2, 4, 6, 12, 10}, 0);
      resize({2, 4, 3, 4, 9}, mode != "nearest" ? 1 : 0);
      resize({2, 7, 3, 6, 5}, 0);
      ExpectOnCuda(graph, "resize");
    }
  }
}

}  // namespace
}  // namespace ortlite::testing
