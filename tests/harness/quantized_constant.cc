#include "tests/harness/quantized_constant.h"

#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"
#include "ops/tensor/cast.h"

namespace ortlite::testing {
namespace {

Tensor Codes(Dice& dice, DType dtype, const Shape& shape) {
  if (kTinyFloatTypes.Has(dtype)) return CastTensor(dice.Floats(shape, 4), dtype);
  std::vector<int64_t> values(ElementCount(shape));
  for (int64_t& value : values) value = dice.Between(-128, 127);
  Tensor codes(dtype, shape);
  Narrow(values, codes);  // They wrap into the narrower types.
  return codes;
}

}  // namespace

std::vector<DType> QuantizedTypes() {
  const TypeSet types =
      kFloat8Types | kFloat6Types | kTinyIntegerTypes |
      TypeSet{DType::kFloat4E2M1, DType::kInt8, DType::kUint8, DType::kInt16, DType::kUint16, DType::kInt32};
  std::vector<DType> list;
  for (int number = 1; number < 32; ++number) {
    if (types.Has(static_cast<DType>(number))) list.push_back(static_cast<DType>(number));
  }
  return list;
}

ValueId AddQuantizedConstant(GraphCase& graph, Dice& dice, DType codes, const Shape& shape, DType real) {
  const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
  const int64_t block_size = dice.Pick<int64_t>({0, 0, 0, 3, 16, 32});
  Shape groups = dice.OneIn(3) ? Shape() : Shape{shape[axis]};
  if (block_size > 0) {
    groups = shape;
    groups[axis] = CeilDiv(shape[axis], block_size);
  }
  std::vector<ValueId> inputs = {graph.Constant(Codes(dice, codes, shape)),
                                 graph.Constant(CastTensor(dice.Floats(groups, 0.002F, 0.003F), real))};
  if (dice.OneIn(2)) inputs.push_back(graph.Constant(Codes(dice, codes, groups)));
  const int64_t named_axis = dice.OneIn(2) ? axis : axis - std::ssize(shape);
  return graph.Add("DequantizeLinear", inputs, {{"axis", named_axis}, {"block_size", block_size}});
}

}  // namespace ortlite::testing
