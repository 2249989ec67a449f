#include "backends/cpu/nbits/panels.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/tensor/convert.h"
#include "ops/tensor/cast.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kColumns = NBitsLayout::kColumns;
constexpr int64_t kWord = sizeof(uint32_t);

// Between one column's items in the model's tensor, which follow each other, and its items in a panel: `count` in each
// block, the first at `offset`. Calls move(offset in the panel, offset in the row).
template <int64_t kBytes, typename Move>
void ForEachItem(const NBitsLayout& layout, int64_t column, int64_t offset, int64_t count, const Move& move) {
  const int64_t block_bytes = layout.block_bytes();
  int64_t in_row = 0;
  offset += column % kColumns * kBytes;
  for (int64_t left = layout.blocks(); left > 0; --left, offset += block_bytes) {
    for (int64_t item = 0; item < count; ++item, in_row += kBytes) move(offset + item * kColumns * kBytes, in_row);
  }
}

template <int64_t kBytes>
void PutItems(const NBitsLayout& layout, int64_t column, int64_t offset, int64_t count, const void* row,
              std::byte* panel) {
  ForEachItem<kBytes>(layout, column, offset, count, [&](int64_t in_panel, int64_t in_row) {
    std::memcpy(panel + in_panel, static_cast<const std::byte*>(row) + in_row, kBytes);
  });
}

template <int64_t kBytes>
void GetItems(const NBitsLayout& layout, int64_t column, int64_t offset, int64_t count, const std::byte* panel,
              void* row) {
  ForEachItem<kBytes>(layout, column, offset, count, [&](int64_t in_panel, int64_t in_row) {
    std::memcpy(static_cast<std::byte*>(row) + in_row, panel + in_panel, kBytes);
  });
}

bool IsRowMajorConstant(const Operand& operand) {
  return operand.is_constant() && IsDense(operand.shape(), operand.strides, RowMajorOrder(operand.rank()));
}

const NBitsPart* WholePart(const Operand& operand) {
  const auto* part = dynamic_cast<const NBitsPart*>(operand.weight.get());
  return part != nullptr && operand.offset == 0 && operand.dtype() == part->dtype() ? part : nullptr;
}

// A row-major constant with its elements, or an undefined tensor for an absent one.
Tensor ElementsOf(const Operand& operand) {
  if (!operand.present()) return {};
  if (operand.weight == nullptr)
    return Tensor::Borrow(operand.dtype(), operand.shape(), operand.constant, Device::kCpu, operand.constant_owner);
  const Tensor whole = operand.weight->Elements(operand.dtype());
  const auto* first = static_cast<const std::byte*>(whole.data()) + ByteCount(operand.dtype(), operand.offset);
  return Tensor::Borrow(operand.dtype(), operand.shape(), first, Device::kCpu, whole.owner());
}

// Tells constants apart without reading them. It keeps the constant alive, so that no other takes its address.
struct Identity {
  explicit Identity(const Operand& operand)
      : owner(operand.constant_owner),
        first(operand.constant),
        weight(operand.weight),
        offset(operand.offset),
        dtype(operand.dtype()) {}

  bool operator==(const Identity&) const = default;

  std::shared_ptr<void> owner;
  const void* first;
  std::shared_ptr<const Weight> weight;
  int64_t offset;
  DType dtype;
};

struct PanelsKey {
  NBitsFormat format;
  Identity scales;
  Identity zero_points;

  bool operator==(const PanelsKey&) const = default;
};

}  // namespace

std::optional<NBitsLayout> NBitsPanels::LayoutFor(const NBitsFormat& format, DType scales, DType zero_points) {
  constexpr TypeSet kFloats = kHalfTypes | TypeSet{DType::kFloat32};
  NBitsLayout layout{format.depth, format.bits, format.block_size, scales};
  if (zero_points != DType::kUndefined)
    layout.zero_points = zero_points == DType::kUint8 ? ZeroPoints::kWhole : ZeroPoints::kAny;
  const bool held = kFloats.Has(scales) && (layout.zero_points != ZeroPoints::kAny || kFloats.Has(zero_points));
  return held ? std::optional(layout) : std::nullopt;
}

int64_t NBitsPanels::Bytes(const NBitsFormat& format, const NBitsLayout& layout) {
  return CheckedMultiply(CeilDiv(format.columns, kColumns), layout.panel_bytes());
}

NBitsPanels::NBitsPanels(const NBitsFormat& format, const NBitsLayout& layout, Tensor zero_points,
                         std::shared_ptr<void> memory)
    : format_(format),
      layout_(layout),
      zero_points_(std::move(zero_points)),
      memory_(std::move(memory)),
      data_(static_cast<std::byte*>(memory_.get())),
      panel_bytes_(layout.panel_bytes()) {}

void NBitsPanels::Pack(Range panels, const uint8_t* codes, const std::byte* scales) {
  const int64_t end = std::min(panels.end * kColumns, format_.columns);
  if (end % kColumns != 0) std::memset(data_ + end / kColumns * panel_bytes_, 0, panel_bytes_);
  const int64_t scale_row_bytes = ByteCount(layout_.scale_type, layout_.blocks());
  for (int64_t column = panels.begin * kColumns; column < end;
       ++column, codes += format_.row_bytes(), scales += scale_row_bytes) {
    std::byte* to = data_ + column / kColumns * panel_bytes_;
    (layout_.scale_type == DType::kFloat32 ? PutItems<4> : PutItems<2>)(layout_, column, 0, 1, scales, to);
    PackZeroPoints(column, to);
    PutItems<kWord>(layout_, column, layout_.header_bytes(), layout_.words(), codes, to);
  }
}

void NBitsPanels::PackZeroPoints(int64_t column, std::byte* panel) const {
  if (layout_.zero_points == ZeroPoints::kWhole) {
    const uint8_t* row = &zero_points_.values<uint8_t>()[column * format_.zero_point_bytes()];
    ForEachItem<1>(layout_, column, layout_.scale_bytes(), 1, [&](int64_t in_panel, int64_t block) {
      panel[in_panel] = static_cast<std::byte>(CodeAt(row, block, format_.bits));
    });
  } else if (layout_.zero_points == ZeroPoints::kAny) {
    std::vector<float> row(layout_.blocks());
    Widen<float>(zero_points_, column * layout_.blocks(), row);
    PutItems<sizeof(float)>(layout_, column, layout_.scale_bytes(), 1, row.data(), panel);
  }
}

void NBitsPanels::ReadCodes(int64_t column, uint8_t* to) const {
  GetItems<kWord>(layout_, column, layout_.header_bytes(), layout_.words(), panel(column / kColumns), to);
}

void NBitsPanels::ReadScales(int64_t column, std::byte* to) const {
  (layout_.scale_type == DType::kFloat32 ? GetItems<4> : GetItems<2>)(layout_, column, 0, 1, panel(column / kColumns),
                                                                      to);
}

Tensor NBitsPart::Rows(Range columns) const {
  const NBitsFormat& format = panels_->format();
  const bool codes = dtype() == DType::kUint8;
  Tensor rows = UninitializedTensor(codes ? dtype() : panels_->layout().scale_type,
                                    {columns.size(), codes ? format.row_bytes() : format.blocks()});
  const int64_t row_bytes = rows.byte_size() / columns.size();
  for (int64_t column = columns.begin; column < columns.end; ++column) {
    std::byte* to = static_cast<std::byte*>(rows.data()) + (column - columns.begin) * row_bytes;
    codes ? panels_->ReadCodes(column, reinterpret_cast<uint8_t*>(to)) : panels_->ReadScales(column, to);
  }
  return rows;
}

float NBitsPart::At(int64_t position) const {
  const int64_t length = ElementCount(shape()) / panels_->format().columns;
  return Widen<float>(Rows({position / length, position / length + 1}))[position % length];
}

Tensor NBitsPart::Elements(DType dtype) const {
  return CastTensor(Rows({0, panels_->format().columns}).Reshaped(shape()), dtype);
}

std::optional<NBitsLayout> NBitsOperands::Layout(const NBitsFormat& format) const {
  if (!IsRowMajorConstant(codes) || !IsRowMajorConstant(scales)) return std::nullopt;
  if (zero_points.present() && !IsRowMajorConstant(zero_points)) return std::nullopt;
  return NBitsPanels::LayoutFor(format, scales.dtype(), zero_points.dtype());
}

std::shared_ptr<const NBitsPanels> NBitsOperands::Loaded(const NBitsFormat& format) const {
  const NBitsPart* own = WholePart(codes);
  const NBitsPart* other = WholePart(scales);
  if (own == nullptr || other == nullptr || own->panels() != other->panels() || !Layout(format)) return nullptr;
  const NBitsPanels& panels = *own->panels();
  // A table has no depth of its own: it gives whole blocks.
  NBitsFormat held = panels.format();
  if (format.depth == held.blocks() * held.block_size) held.depth = format.depth;
  const bool same_zero_points =
      zero_points.dtype() == panels.zero_points().dtype() && zero_points.constant == panels.zero_points().data();
  return held == format && same_zero_points ? own->panels() : nullptr;
}

std::shared_ptr<const NBitsPanels> NBitsOperands::Panels(const NBitsFormat& format, WeightCache& cache) const {
  if (std::shared_ptr<const NBitsPanels> loaded = Loaded(format); loaded != nullptr && loaded->format() == format)
    return loaded;
  const FormKey key(PanelsKey{format, Identity(scales), Identity(zero_points)});
  return std::static_pointer_cast<const NBitsPanels>(FormOf(codes, cache, key, [&](const void* first) {
    const NBitsLayout layout = Layout(format).value();
    auto panels = std::make_shared<NBitsPanels>(format, layout, ElementsOf(zero_points),
                                                cache.Allocate(NBitsPanels::Bytes(format, layout)));
    const Tensor all_scales = ElementsOf(scales);
    panels->Pack({0, panels->count()}, static_cast<const uint8_t*>(first),
                 static_cast<const std::byte*>(all_scales.data()));
    return panels;
  }));
}

}  // namespace ortlite::cpu
