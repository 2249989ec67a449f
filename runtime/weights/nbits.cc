#include "runtime/weights/nbits.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/gemm/narrowing.h"
#include "backends/cpu/nbits/panels.h"
#include "core/graph/op_cast.h"
#include "core/system/allocator.h"
#include "runtime/onnx/stored_tensor.h"
#include "runtime/weights/experts.h"
#include "runtime/weights/uses.h"

namespace ortlite {
namespace {

using cpu::NBitsLayout;
using cpu::NBitsPanels;

constexpr int64_t kTaskBytes = 256 << 10;  // What is read at a time stays in the second-level cache until it is packed.

struct Matrix {
  NBitsFormat format;
  NBitsLayout layout;
  Tensor codes;
  Tensor scales;
  Tensor zero_points;
  std::shared_ptr<NBitsPanels> panels;
};

struct Task {
  const Matrix* matrix;
  cpu::Range panels;
};

// Nothing for a node whose weights are computed or invalid. Its kernel or its shape function sees to those.
std::optional<Matrix> MatrixOf(const Node& node, const Graph& graph) {
  const auto* op = As<MatMulNBitsOp>(*node.op);
  const auto has = [&](size_t input) { return input < node.inputs.size() && node.inputs[input] != kNoValue; };
  if (op == nullptr || !has(1) || !has(2) || has(4)) return std::nullopt;
  const auto constant = [&](size_t input) { return has(input) ? &graph.values[node.inputs[input]].tensor : nullptr; };
  try {
    op->unpack().Infer(Inputs({constant(1), constant(2), constant(3)}));
  } catch (const Error&) {
    return std::nullopt;
  }
  return Matrix{op->unpack().format(), {}, *constant(1), *constant(2), has(3) ? *constant(3) : Tensor()};
}

// Without those that are small.
std::vector<Matrix> MatricesOf(Node& node, Graph& graph) {
  std::vector<Matrix> matrices;
  const auto add = [&](Matrix matrix) {
    const auto layout = NBitsPanels::LayoutFor(matrix.format, matrix.scales.dtype(), matrix.zero_points.dtype());
    const auto readable = [](const Tensor& tensor) { return HasElements(tensor) || StoredOf(tensor) != nullptr; };
    if (!layout || matrix.codes.byte_size() < kLargeTensorBytes || !readable(matrix.codes) || !readable(matrix.scales))
      return;
    matrix.layout = *layout;
    matrices.push_back(std::move(matrix));
  };
  if (const std::optional<Matrix> matrix = MatrixOf(node, graph)) add(*matrix);
  for (const ExpertLayer& layer : PackableExpertLayers(node, graph))
    add({layer.format, {}, layer.codes, layer.scales, layer.zero_points});
  return matrices;
}

void ReadRows(const Tensor& source, int64_t rows, cpu::Range wanted, std::byte* to) {
  const int64_t row_bytes = source.byte_size() / rows;
  ByteSource(source).Read(wanted.begin * row_bytes, wanted.size() * row_bytes, to);
}

// The 16-bit type that holds all these float32 scales exactly, if there is one. Quantizers often take a block's largest
// weight over a power of two, which has no more bits than the checkpoint's weights.
std::optional<DType> NarrowTypeOfScales(const Tensor& scales, Isa isa) {
  constexpr int64_t kPiece = 8192;
  const ByteSource source(scales);
  std::vector<float> floats;
  std::vector<uint16_t> halves(kPiece);
  std::optional<DType> dtype;
  for (int64_t first = 0; first < scales.size(); first += kPiece) {
    floats.resize(std::min(kPiece, scales.size() - first));
    source.Read(ByteCount(DType::kFloat32, first), ByteCount(DType::kFloat32, std::ssize(floats)), floats.data());
    if (first == 0) dtype = cpu::NarrowTypeOf(isa, floats);
    if (!dtype || !cpu::NarrowExactly(isa, *dtype, floats, halves.data())) return std::nullopt;
  }
  return dtype;
}

void NarrowScales(std::vector<Matrix>& matrices, Isa isa, WeightReader& reader) {
  int64_t bytes = 0;
  for (const Matrix& matrix : matrices) bytes += matrix.scales.byte_size();
  reader.ThreadsFor(bytes).ParallelFor(std::ssize(matrices), kTaskBytes, [&](int64_t begin, int64_t end, int) {
    for (Matrix& matrix : std::span(matrices).subspan(begin, end - begin)) {
      if (matrix.scales.dtype() == DType::kFloat32)
        matrix.layout.scale_type = NarrowTypeOfScales(matrix.scales, isa).value_or(DType::kFloat32);
    }
  });
}

// What a panel's columns take in the model.
int64_t SourceBytesOfPanel(const Matrix& matrix) {
  return NBitsLayout::kColumns * (matrix.format.row_bytes() + ByteCount(matrix.scales.dtype(), matrix.format.blocks()));
}

void Pack(const Task& task, std::optional<Isa> isa, std::byte* scratch) {
  constexpr int64_t kColumns = NBitsLayout::kColumns;
  const Matrix& matrix = *task.matrix;
  const NBitsFormat& format = matrix.format;
  const cpu::Range columns{task.panels.begin * kColumns, std::min(task.panels.end * kColumns, format.columns)};
  std::byte* codes = scratch;
  std::byte* scales = scratch + columns.size() * format.row_bytes();
  ReadRows(matrix.codes, format.columns, columns, codes);
  ReadRows(matrix.scales, format.columns, columns, scales);
  if (isa && matrix.layout.scale_type != matrix.scales.dtype()) {
    const std::span floats(reinterpret_cast<const float*>(scales), columns.size() * format.blocks());
    // It fails only if the file has changed, which the loader reports.
    cpu::NarrowExactly(*isa, matrix.layout.scale_type, floats, reinterpret_cast<uint16_t*>(scales));
  }
  matrix.panels->Pack(task.panels, reinterpret_cast<const uint8_t*>(codes), scales);
}

// One block of memory holds all, in the order of their use, so that prefetching runs on from one into the next.
void PackAll(std::vector<Matrix>& matrices, WeightReader& reader) {
  const auto bytes_of = [](const Matrix& matrix) {
    return RoundUp(NBitsPanels::Bytes(matrix.format, matrix.layout), kAlignment);
  };
  int64_t bytes = 0;
  for (const Matrix& matrix : matrices) bytes = CheckedAdd(bytes, bytes_of(matrix));
  const std::shared_ptr<void> memory = AllocateLasting(bytes);
  auto* place = static_cast<std::byte*>(memory.get());
  std::vector<Task> tasks;
  int64_t scratch_pitch = kTaskBytes;
  for (Matrix& matrix : matrices) {
    matrix.panels = std::make_shared<NBitsPanels>(matrix.format, matrix.layout, matrix.zero_points,
                                                  std::shared_ptr<void>(memory, place));
    place += bytes_of(matrix);
    scratch_pitch = std::max(scratch_pitch, SourceBytesOfPanel(matrix));
    const int64_t step = std::max<int64_t>(kTaskBytes / SourceBytesOfPanel(matrix), 1);
    for (int64_t first = 0; first < matrix.panels->count(); first += step)
      tasks.push_back({&matrix, {first, std::min(first + step, matrix.panels->count())}});
  }
  Threads& threads = reader.ThreadsFor(bytes);
  const std::shared_ptr<void> scratch = AllocateLasting(CheckedMultiply(scratch_pitch, threads.count()));
  threads.ParallelFor(std::ssize(tasks), kTaskBytes, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index)
      Pack(tasks[index], reader.isa(), static_cast<std::byte*>(scratch.get()) + worker * scratch_pitch);
  });
}

}  // namespace

void PackNBitsWeights(Graph& main, WeightReader& reader) {
  std::vector<Matrix> matrices;
  std::map<ConstantIdentity, Tensor> replacements;
  std::vector<Tensor> replaced;  // Alive until the end, so that no other tensor takes one's identity.
  ForEachGraph(main, [&](Graph& graph) {
    for (Node& node : graph.nodes) {
      for (Matrix& matrix : MatricesOf(node, graph)) {
        if (!replacements.try_emplace(IdentityOf(matrix.codes)).second) continue;
        if (matrix.zero_points.dtype() != DType::kUndefined) {
          // They are small, and stay as they are beside the panels.
          Tensor& read = replacements[IdentityOf(matrix.zero_points)];
          if (read.dtype() == DType::kUndefined) read = WithElements(matrix.zero_points);
          replaced.push_back(std::exchange(matrix.zero_points, read));
        }
        matrices.push_back(std::move(matrix));
      }
    }
  });
  if (matrices.empty()) return;
  if (const std::optional<Isa> isa = reader.isa()) NarrowScales(matrices, *isa, reader);
  PackAll(matrices, reader);
  for (const Matrix& matrix : matrices) {
    for (const Tensor& source : {matrix.codes, matrix.scales})
      replacements[IdentityOf(source)] = std::make_shared<cpu::NBitsPart>(TypeOf(source), matrix.panels)->AsTensor();
  }
  ForEachGraph(main, [&](Graph& graph) {
    for (GraphValue& value : graph.values) {
      const auto found = replacements.find(IdentityOf(value.tensor));
      if (found != replacements.end() && found->second.dtype() == value.tensor.dtype()) value.tensor = found->second;
    }
  });
}

}  // namespace ortlite
