// Matrices that a loaded model holds only as panels, in their own type, and that every reader gets the same from them.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/tensor/elements.h"
#include "ops/tensor/cast.h"
#include "ortlite/session.h"
#include "tests/harness/dice.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_case.h"

namespace ortlite::testing {
namespace {

Tensor ResultOf(const Model& model, const std::vector<NamedValue>& inputs, int threads = 1) {
  return Session(model, {.threads = threads}).Run(inputs)[0].tensor();
}

// float16 then stays so even where widening it is slow.
Model Smallest(const ModelCase& model, Isa isa) {
  ModelOptions options = {.isa = isa};
  options.memory = MemoryMode::kLow;
  return model.Load(options);
}

void ExpectHeldOnce(const Model& model, const Tensor& matrix) {
  EXPECT_LT(model.weight_bytes(), matrix.byte_size() * 3 / 2) << "for " << ToString(TypeOf(matrix));
}

// A fed matrix is packed only for more than a few rows. So its product gets zeros below them, which are then cut off.
constexpr int64_t kExtraRows = 8;

std::string WithRows(ModelCase& model, const std::string& matrix, int64_t extra) {
  return model.Add("Pad", {matrix, model.Constant(IntsTensor({0, 0, extra, 0}))});
}

// A fed matrix is packed as float32, and is never streamed.
TEST(WeightPanels, OfAnyFloatGiveTheBitsOfAFedMatrix) {
  ForEachSeed(40, [](Dice& dice) {
    const DType dtype = dice.Pick({DType::kFloat32, DType::kFloat16, DType::kBfloat16});
    const int64_t depth = dice.Pick({70, 131, 512, 1601});
    const int64_t columns = dice.Pick({256, 263, 300});
    const bool transposed = dice.OneIn(2);
    const Shape shape = transposed ? Shape{columns, depth} : Shape{depth, columns};
    const Tensor matrix = CastTensor(dice.Floats(shape, dice.Pick({1.0F, 1e-5F})), dtype);
    const Tensor x = dice.Floats({dice.Pick({1, 1, 2, 3, 4, 5, 6, 7, 12, 13, 40}), depth});
    const Tensor bias = dice.Floats({columns}, 1e-4F);
    const Tensor residual = dice.Floats({x.shape()[0], columns}, 1e-4F);
    const bool has_epilogue = dice.OneIn(2);
    const auto build = [&](ModelCase& model, bool fed) {
      model.Input("x");
      model.Input("residual");
      std::string b = model.Add("Cast", {fed ? model.Input("w") : model.Constant(matrix)}, {{"to", DType::kFloat32}});
      if (!fed && dtype == DType::kFloat32) b = model.Constant(matrix);
      const auto rows = [&](const std::string& name) { return fed ? WithRows(model, name, kExtraRows) : name; };
      std::string y = model.Add("MatMul", {rows("x"), transposed ? model.Add("Transpose", {b}) : b});
      if (has_epilogue)
        y = model.Add("Relu", {model.Add("Add", {model.Add("Add", {y, model.Constant(bias)}), rows("residual")})});
      model.Output(fed ? WithRows(model, y, -kExtraRows) : y);
    };
    ModelCase constant;
    ModelCase fed;
    build(constant, false);
    build(fed, true);
    for (const Isa isa : AvailableIsas()) {
      const Model model = Smallest(constant, isa);
      const Tensor expected = ResultOf(fed.Load({.isa = isa}), {x, residual, matrix});
      for (const int threads : {1, 2})
        EXPECT_TRUE(Identical(ResultOf(model, {x, residual}, threads), expected)) << Name(isa);
      if (dtype != DType::kFloat32) ExpectHeldOnce(model, matrix);
    }
  });
}

// One row of depth 1 times each number, while denormals are flushed.
TEST(WeightPanels, WidenEveryFloat16) {
  Tensor matrix(DType::kFloat16, {1, 1 << 16});
  auto* bits = static_cast<uint16_t*>(matrix.data());
  std::iota(bits, bits + matrix.size(), 0);
  ModelCase model;
  model.Output(
      model.Add("MatMul", {model.Input("x"), model.Add("Cast", {model.Constant(matrix)}, {{"to", DType::kFloat32}})}));
  for (const Isa isa : AvailableIsas()) {
    const Tensor result = ResultOf(Smallest(model, isa), {Tensor::From<float>({1, 1}, {1})});
    EXPECT_EQ(Mismatch(result, CastTensor(matrix, DType::kFloat32), 0), "") << Name(isa);
  }
}

TEST(WeightPanels, ServeATiedGather) {
  const Tensor indices = Tensor::From<int64_t>({2, 3}, {0, 129, -1, 64, 3, 3});
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBfloat16}) {
    const Tensor table = CastTensor(Random({150, 130}), dtype);
    for (int variant = 0; variant < 4; ++variant) {
      const bool transposed = variant % 2 == 1;
      ModelCase model;
      const std::string tied = model.Constant(table);
      model.Output(model.Add("Gather", {tied, model.Input("indices")}, {{"axis", variant / 2}}));
      model.Output(model.Add("MatMul", {model.Input("x"), transposed ? model.Add("Transpose", {tied}) : tied}));
      const Tensor x = CastTensor(Random({1, transposed ? 130 : 150}), dtype);
      const Tensor expected = ResultOf(model.Load({.optimize = false}), {indices, x});
      for (const Isa isa : AvailableIsas()) {
        const Model loaded = Smallest(model, isa);
        EXPECT_TRUE(Identical(ResultOf(loaded, {indices, x}), expected));
        EXPECT_TRUE(Identical(ResultOf(model.Load({.isa = isa}), {indices, x}), expected));
        ExpectHeldOnce(loaded, table);
        ExpectThrows([&] { ResultOf(loaded, {Tensor::From<int64_t>({1}, {150}), x}); }, "index 150 is out of range");
      }
    }
  }
}

// A fed weight is never narrowed. A spoiled one has one element that needs all 32 bits, where no sample finds it.
TEST(WeightPanels, OfFloat32TakeHalfWhereThatLosesNothing) {
  ForEachSeed(16, [](Dice& dice) {
    const DType exact_in = dice.Pick({DType::kFloat16, DType::kBfloat16});
    const Shape shape = {dice.Pick({450, 517}), dice.Pick({640, 1101})};
    Tensor weight = CastTensor(CastTensor(dice.Floats(shape, dice.Pick({1.0F, 1e-5F})), exact_in), DType::kFloat32);
    const std::span<float> elements = weight.values<float>();
    elements[1] = -0.0F;
    elements[2] = std::numeric_limits<float>::infinity();
    const bool spoiled = dice.OneIn(3);
    if (spoiled) elements[dice.Pick({int64_t{0}, weight.size() - 1})] = dice.Pick({1.0001F, 1e-44F});
    const int readers = static_cast<int>(dice.Between(1, 3));  // A bit for the Gather, and one for the product.
    const int64_t axis = dice.Between(0, 1);
    const bool transposed = dice.OneIn(2);
    const auto load = [&](bool fed, Isa isa) {
      ModelCase model;
      model.Input("indices");
      model.Input("x");
      const std::string w = fed ? model.Input("w") : model.Constant(weight);
      if (readers != 2) model.Output(model.Add("Gather", {w, "indices"}, {{"axis", axis}}));
      if (readers != 1) {
        const std::string y = model.Add(
            "MatMul", {fed ? WithRows(model, "x", kExtraRows) : "x", transposed ? model.Add("Transpose", {w}) : w});
        model.Output(fed ? WithRows(model, y, -kExtraRows) : y);
      }
      return model.Load({.isa = isa});
    };
    const Tensor indices = IntsTensor({0, 449, -1, 64, 3, 3});
    const Tensor x = dice.Floats({dice.Pick({1, 5, 40}), shape[transposed ? 1 : 0]});
    for (const Isa isa : AvailableIsas()) {
      const Model model = load(false, isa);
      const std::vector<Value> got = Session(model).Run({indices, x});
      const std::vector<Value> want = Session(load(true, isa)).Run({indices, x, weight});
      EXPECT_TRUE(std::ranges::equal(got, want, Identical, &Value::tensor, &Value::tensor)) << Name(isa);
      if (exact_in == DType::kFloat16 && isa == Isa::kBaseline) continue;  // It may have no instruction to widen them.
      EXPECT_EQ(model.weight_bytes() < weight.byte_size() * 2 / 3, !spoiled) << Name(isa);
      ExpectHeldOnce(model, weight);
    }
  });
}

Tensor RandomBytes(Dice& dice, DType dtype, const Shape& shape, int spread) {
  Tensor tensor(dtype, shape);
  const int middle = dtype == DType::kInt8 ? 0 : 128;
  std::generate_n(static_cast<uint8_t*>(tensor.data()), tensor.size(),
                  [&] { return middle + (dice.OneIn(500) ? dice.Between(-128, 127) : dice.Between(-spread, spread)); });
  return tensor;
}

// Small weights leave a processor without a dot product few excess rows, and large ones make it widen them all.
TEST(WeightPanels, OfIntegersLoseNothing) {
  ForEachSeed(16, [](Dice& dice) {
    const DType dtype = dice.Pick({DType::kInt8, DType::kUint8});
    const int spread = dice.Pick({50, 50, 127});
    const Tensor matrix = RandomBytes(dice, dtype, {dice.Pick({128, 131}), dice.Pick({128, 150})}, spread);
    const int64_t rows = dice.Pick({1, 2, 3, 7, 20});
    const Tensor x = RandomBytes(dice, DType::kUint8, {rows, matrix.shape()[0]}, 127);
    // No integer kernel takes a zero point for each row.
    const bool by_row = rows > 1 && dice.OneIn(3);
    ModelCase model;
    const std::string x_zero = model.Constant(RandomBytes(dice, DType::kUint8, by_row ? Shape{rows} : Shape{}, 100));
    const std::string zero = model.Constant(RandomBytes(dice, dtype, {matrix.shape()[1]}, dice.Pick({0, 9})));
    model.Output(model.Add("MatMulInteger", {model.Input("x"), model.Constant(matrix, "w"), x_zero, zero}));
    const Tensor expected = ResultOf(model.Load({.optimize = false}), {x});
    for (const Isa isa : AvailableIsas()) {
      const Model loaded = model.Load({.isa = isa});
      EXPECT_TRUE(Identical(ResultOf(loaded, {x}), expected)) << Name(isa);
      // WebAssembly, and ARM without its dot product, widen any weights.
      if (spread == 50 && !by_row && isa == Isa::kAvx2) ExpectHeldOnce(loaded, matrix);
      EXPECT_TRUE(Identical(Session(loaded).Run({x}, {.outputs = {"w"}})[0].tensor(), matrix)) << Name(isa);
    }
  });
}

TEST(WeightPanels, OfExpertsAreHeldOnce) {
  Dice dice(1);
  const Tensor x = dice.Floats({3, 256});
  const Shape codes = {4, 256, 128};
  for (const Shape& scales : {Shape{4, 256}, Shape{4, 256, 4}}) {
    Shape zero_points = scales;
    zero_points.back() /= 2;
    ModelCase model;
    ModelCase::Names inputs(13);
    inputs[0] = model.Input("x");
    inputs[1] = model.Constant(dice.Floats({3, 4}));
    for (const int layer : {0, 1}) {
      inputs[2 + 3 * layer] = model.Constant(RandomBytes(dice, DType::kUint8, codes, 127));
      inputs[3 + 3 * layer] = model.Constant(dice.Floats(scales, 0.01F));
      inputs[11 + layer] = model.Constant(RandomBytes(dice, DType::kUint8, zero_points, 127));
    }
    model.Output(model.Add("com.microsoft:QMoE", inputs));
    const Tensor expected = ResultOf(model.Load({.optimize = false}), {x});
    for (const Isa isa : AvailableIsas()) {
      const Model loaded = model.Load({.isa = isa});
      EXPECT_EQ(Mismatch(ResultOf(loaded, {x}), expected, 1e-5), "");
      EXPECT_LT(loaded.weight_bytes(), 2 * ElementCount(codes) * 5 / 4);
    }
  }
}

}  // namespace
}  // namespace ortlite::testing
