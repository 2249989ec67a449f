#include "backends/cuda/quantized/matrix.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/quantization/quantized_weight.h"

namespace ortlite::cuda {
namespace {

constexpr TypeSet kSignedCodeTypes = {DType::kInt2, DType::kInt4, DType::kInt8};

// Names the device's copy of a ColumnArray, which has `length` numbers in each column.
struct ArrayKey {
  enum class Form : uint8_t { kChunks, kBytes, kFloats };

  Form form;
  DType dtype;
  int bits;
  int64_t columns;
  int64_t length;
  int64_t column_stride;
  int64_t stride;

  bool operator==(const ArrayKey&) const = default;
};

struct DeviceArray {
  std::shared_ptr<void> memory;
  double largest = 0;  // Magnitude, of floats.
};

DeviceArray UploadBytes(const Gpu& gpu, const void* bytes, int64_t count) {
  DeviceArray array{AllocateDevice(count)};
  gpu.Upload(bytes, count, array.memory.get());
  return array;
}

int64_t ChunksOf(int64_t codes, int bits) { return CeilDiv(codes * bits, 8 * kChunkBytes); }

// Turning its highest bit makes a signed code unsigned, and adds this.
int ShiftOf(DType dtype, int bits) { return kSignedCodeTypes.Has(dtype) ? 1 << (bits - 1) : 0; }

DeviceArray UploadChunks(const Gpu& gpu, const uint8_t* from, const ArrayKey& key) {
  const int bits = key.bits;
  const int shift = ShiftOf(key.dtype, bits);
  const int64_t pitch = ChunksOf(key.length, bits) * kChunkBytes;
  const bool whole_bytes = key.stride == 1 && key.column_stride * bits % 8 == 0;
  if (whole_bytes && shift == 0 && key.column_stride * bits / 8 == pitch)
    return UploadBytes(gpu, from, key.columns * pitch);

  std::vector<uint8_t> lines = ScratchVector<uint8_t>(CheckedMultiply(key.columns, pitch));
  if (whole_bytes) {
    const auto flips = static_cast<uint8_t>(0xFF / ((1 << bits) - 1) * shift);
    for (int64_t column = 0; column < key.columns; ++column) {
      const uint8_t* line = from + column * key.column_stride * bits / 8;
      std::transform(line, line + CeilDiv(key.length * bits, 8), &lines[column * pitch],
                     [flips](uint8_t byte) { return byte ^ flips; });
    }
    return UploadBytes(gpu, lines.data(), std::ssize(lines));
  }
  constexpr int64_t kBand = 64;  // Of the depth. Its rows of a transposed matrix stay in the cache.
  for (int64_t first = 0; first < key.length; first += kBand) {
    for (int64_t column = 0; column < key.columns; ++column) {
      for (int64_t k = first; k < std::min(first + kBand, key.length); ++k) {
        const int code = CodeAt(from, column * key.column_stride + k * key.stride, bits) ^ shift;
        lines[column * pitch + k * bits / 8] |= code << k * bits % 8;
      }
    }
  }
  return UploadBytes(gpu, lines.data(), std::ssize(lines));
}

// Dense, of `read(position)`.
template <typename Number, typename Read>
std::vector<Number> Collect(const ArrayKey& key, const Read& read) {
  std::vector<Number> numbers = ScratchVector<Number>(key.columns * key.length);
  for (int64_t column = 0; column < key.columns; ++column) {
    for (int64_t index = 0; index < key.length; ++index)
      numbers[column * key.length + index] = static_cast<Number>(read(column * key.column_stride + index * key.stride));
  }
  return numbers;
}

DeviceArray UploadFloats(const Gpu& gpu, const Tensor& from, const ArrayKey& key) {
  const std::vector<float> all = Widen<float>(from);
  Tensor floats = UninitializedTensor(key.bits == 16 ? key.dtype : DType::kFloat32, {key.columns, key.length});
  Narrow(Collect<float>(key, [&](int64_t position) { return all[position]; }), floats);
  DeviceArray array = UploadBytes(gpu, floats.data(), floats.byte_size());
  for (const float number : all)
    array.largest = std::max<double>(array.largest, std::isnan(number) ? INFINITY : std::abs(number));
  return array;
}

DeviceArray UploadArray(const Gpu& gpu, const Tensor& from, const ArrayKey& key) {
  if (key.form == ArrayKey::Form::kFloats) return UploadFloats(gpu, from, key);
  const auto* bytes = static_cast<const uint8_t*>(from.data());
  if (key.form == ArrayKey::Form::kChunks) return UploadChunks(gpu, bytes, key);
  const int shift = ShiftOf(key.dtype, key.bits);
  const auto codes = Collect<uint8_t>(key, [&](int64_t position) { return CodeAt(bytes, position, key.bits) ^ shift; });
  return UploadBytes(gpu, codes.data(), std::ssize(codes));
}

}  // namespace

Tensor ElementsOf(const Operand& constant, WeightCache& cache) {
  if (constant.weight != nullptr) return WithElements(constant.weight->AsTensor(), cache);
  if (!constant.present()) return {};
  return Tensor::Borrow(constant.storage, constant.shape(), constant.constant, Device::kCpu, constant.constant_owner);
}

QuantizedMatrix MatrixOf(const NBitsFormat& format, Tensor codes, Tensor scales, Tensor zero_points) {
  const bool packed = zero_points.dtype() == DType::kUint8;
  return {
      .columns = format.columns,
      .depth = format.depth,
      .bits = format.bits,
      .block_size = format.block_size,
      .codes = {std::move(codes), format.blocks() * format.block_size},
      .scales = {std::move(scales), format.blocks()},
      .zero_points = {std::move(zero_points), packed ? format.zero_point_bytes() * 8 / format.bits : format.blocks()},
      .zero_point = format.middle()};
}

std::optional<QuantizedMatrix> MatrixOf(const Operand& operand, bool columns_last) {
  const std::shared_ptr<const QuantizedWeight> weight = AsQuantized(operand.weight);
  if (weight == nullptr || weight->shape().size() != 2 || operand.rank() < 2 || operand.offset != 0)
    return std::nullopt;
  if (!(kInt8Types | kTinyIntegerTypes).Has(weight->codes().dtype()) || weight->levels() != nullptr)
    return std::nullopt;
  // The kernels would round such a weight twice.
  if (weight->dtype() != DType::kFloat32 && weight->scales().dtype() != weight->dtype()) return std::nullopt;
  const Shape shape(operand.shape().end() - 2, operand.shape().end());
  const Strides strides(operand.strides.end() - 2, operand.strides.end());
  const bool plain = weight->shape() == shape && IsDense(shape, strides, {0, 1});
  const bool transposed = weight->shape() == Shape{shape[1], shape[0]} && IsDense(shape, strides, {1, 0});
  if ((!plain && !transposed) || operand.tensor.size() != weight->codes().size()) return std::nullopt;

  const int column_axis = plain == columns_last ? 1 : 0;
  const int depth_axis = 1 - column_axis;
  const auto array_of = [&](const Tensor& tensor, const Strides& own) {
    return ColumnArray{tensor, own[column_axis], own[depth_axis]};
  };
  QuantizedMatrix matrix{.columns = weight->shape()[column_axis],
                         .depth = weight->shape()[depth_axis],
                         .bits = BitWidth(weight->codes().dtype()),
                         .block_size = weight->shape()[depth_axis],
                         .type = weight->dtype(),
                         .codes = array_of(weight->codes(), DenseStrides(weight->shape()))};
  Strides scale_strides = {0, 0};
  if (weight->granularity() == QuantizedWeight::Granularity::kAxis) {
    if (weight->axis() != column_axis) return std::nullopt;
    scale_strides[column_axis] = 1;
  } else if (weight->granularity() == QuantizedWeight::Granularity::kBlock) {
    matrix.block_size = weight->block_size();
    if (weight->axis() != depth_axis || (matrix.block_size % kUnitCodes != 0 && matrix.block_size < matrix.depth))
      return std::nullopt;
    scale_strides = DenseStrides(weight->scales().shape());
  }
  matrix.scales = array_of(weight->scales(), scale_strides);
  matrix.zero_points = array_of(weight->zero_points(), scale_strides);
  return matrix;
}

UploadedMatrix Upload(const Gpu& gpu, const QuantizedMatrix& matrix, WeightCache& cache, Holdings& holdings) {
  using enum ArrayKey::Form;
  const int64_t blocks = CeilDiv(matrix.depth, matrix.block_size);
  const auto upload = [&](const ColumnArray& array, ArrayKey::Form form, int bits) -> const DeviceArray& {
    const Tensor& tensor = array.tensor;
    const int64_t length = form == kChunks ? matrix.depth : blocks;
    const ArrayKey key{form, tensor.dtype(), bits, matrix.columns, length, array.column_stride, array.stride};
    const auto make = [&] { return std::make_shared<DeviceArray>(UploadArray(gpu, tensor, key)); };
    return *holdings.Keep<DeviceArray>(cache.Get(tensor.owner(), tensor.data(), FormKey(key), make));
  };
  const bool narrow_scales = kHalfTypes.Has(matrix.scales.tensor.dtype());
  const DeviceArray& scales = upload(matrix.scales, kFloats, narrow_scales ? 16 : 32);
  const int64_t pitch = ChunksOf(matrix.depth, matrix.bits);
  const int64_t block_codes = blocks > 1 ? matrix.block_size : pitch * 8 * kChunkBytes / matrix.bits;
  WeightMatrix weights{.chunks = static_cast<const uint4*>(upload(matrix.codes, kChunks, matrix.bits).memory.get()),
                       .columns = static_cast<int>(matrix.columns),
                       .depth = static_cast<int>(matrix.depth),
                       .pitch = static_cast<int>(pitch),
                       .bits = matrix.bits,
                       .type = matrix.type,
                       .blocks = static_cast<int>(blocks),
                       .block_units = MakeDivider(block_codes / kUnitCodes),
                       .scales = {scales.memory.get(), narrow_scales ? matrix.scales.tensor.dtype() : DType::kFloat32},
                       .zero_point = matrix.zero_point + ShiftOf(matrix.codes.tensor.dtype(), matrix.bits)};
  double steps = (1 << matrix.bits) - 1;
  if (const DType dtype = matrix.zero_points.tensor.dtype(); kFloatTypes.Has(dtype)) {
    const DeviceArray& zero_points = upload(matrix.zero_points, kFloats, 32);
    weights.real_zero_points = static_cast<const float*>(zero_points.memory.get());
    steps += zero_points.largest;
  } else if (dtype != DType::kUndefined) {
    weights.whole_zero_points =
        static_cast<const uint8_t*>(upload(matrix.zero_points, kBytes, matrix.bits).memory.get());
  }
  return {weights, std::isfinite(steps) ? steps * scales.largest : steps};
}

}  // namespace ortlite::cuda
