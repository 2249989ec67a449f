#include "core/tensor/elements.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "core/system/allocator.h"
#include "core/tensor/shape.h"
#include "core/tensor/units.h"

namespace ortlite {
namespace {

// The text in the string tensor that this thread is filling. The allocator sees only the std::string objects, and one
// long string can be repeated into a huge tensor.
thread_local int64_t text_bytes = 0;

void CopyRow(const Tensor& from, int64_t from_position, int64_t from_stride, Tensor& to, int64_t to_position,
             int64_t to_stride, int64_t count) {
  const int bytes = BitWidth(from.dtype()) / 8;
  if (bytes == 0) {
    for (int64_t i = 0; i < count; ++i) {
      SetPackedElement(to, to_position + i * to_stride, PackedElement(from, from_position + i * from_stride));
    }
    return;
  }
  if (count == 0) return;
  const void* source = static_cast<const char*>(from.data()) + from_position * bytes;
  void* destination = static_cast<char*>(to.data()) + to_position * bytes;
  if (from.dtype() == DType::kString) {
    if (to_position == 0) text_bytes = 0;
    for (int64_t i = 0; i < count; ++i) {
      const std::string& text = static_cast<const std::string*>(source)[i * from_stride];
      RequireRoom(text_bytes += std::ssize(text), 1);
      static_cast<std::string*>(destination)[i * to_stride] = text;
    }
  } else if (from_stride == 1 && to_stride == 1) {
    std::memmove(destination, source, count * bytes);
  } else {
    CopyUnits(static_cast<const std::byte*>(source), from_stride * bytes, static_cast<std::byte*>(destination),
              to_stride * bytes, count, bytes);
  }
}

}  // namespace

Tensor UninitializedTensor(DType dtype, Shape shape) {
  const int64_t count = ElementCount(shape);
  const int64_t bytes = ByteCount(dtype, count);
  std::shared_ptr<void> memory = AllocateHost(bytes);
  void* data = memory.get();
  if (dtype == DType::kString) {
    text_bytes = 0;
    std::uninitialized_default_construct_n(static_cast<std::string*>(data), count);
    memory = std::shared_ptr<void>(
        data, [memory, count](void* strings) { std::destroy_n(static_cast<std::string*>(strings), count); });
  } else if (BitWidth(dtype) < 8) {
    std::memset(data, 0, bytes);  // Packed elements are written by reading their byte first.
  }
  return Tensor::Borrow(dtype, std::move(shape), data, Device::kCpu, std::move(memory));
}

void CopyElements(const Tensor& from, int64_t from_position, Tensor& to, int64_t to_position, int64_t count) {
  CopyRow(from, from_position, 1, to, to_position, 1, count);
}

void CopyStrided(const Shape& shape, const Tensor& from, const Layout& from_layout, Tensor& to,
                 const Layout& to_layout) {
  const int64_t count = ElementCount(shape);
  if (count == 0) return;
  // A single line, as all shape arithmetic copies, needs no loop nest.
  if (const auto line = std::ranges::find(shape, count); line != shape.end() || count == 1) {
    const auto stride = [&](const Layout& layout) { return count == 1 ? 1 : layout.strides[line - shape.begin()]; };
    return CopyRow(from, from_layout.offset, stride(from_layout), to, to_layout.offset, stride(to_layout), count);
  }
  const LoopNest nest = Coalesce(shape, OrderOf(shape, to_layout.strides), {from_layout.strides, to_layout.strides});
  std::vector<int64_t> index(nest.sizes.size() - 1, 0);
  do {
    CopyRow(from, from_layout.offset + OffsetOf(index, nest.strides[0]), nest.strides[0].back(), to,
            to_layout.offset + OffsetOf(index, nest.strides[1]), nest.strides[1].back(), nest.sizes.back());
  } while (NextIndex(index, nest.sizes));
}

void Fill(Tensor& tensor, const Tensor& value) {
  // The first run serves as the pattern for the others, which are then copied in whole vectors.
  constexpr int64_t kRun = 1024;
  const int64_t size = tensor.size();
  CopyRow(value, 0, 0, tensor, 0, 1, std::min(size, kRun));
  for (int64_t done = kRun; done < size; done += kRun)
    CopyElements(tensor, 0, tensor, done, std::min(kRun, size - done));
}

void FillZero(Tensor& tensor) {
  if (tensor.dtype() == DType::kString) {
    for (std::string& text : tensor.values<std::string>()) text.clear();
  } else if (tensor.size() > 0) {
    std::memset(tensor.data(), 0, tensor.byte_size());
  }
}

// An element of 6 bits may end in the byte after the one in which it begins.
uint8_t PackedElement(const Tensor& tensor, int64_t position) {
  const int width = BitWidth(tensor.dtype());
  const int64_t bit = position * width;
  const uint8_t* bytes = static_cast<const uint8_t*>(tensor.data()) + (bit >> 3);
  const int shift = static_cast<int>(bit & 7);
  const int pair = bytes[0] | (shift + width > 8 ? bytes[1] << 8 : 0);
  return (pair >> shift) & ((1 << width) - 1);
}

void SetPackedElement(Tensor& tensor, int64_t position, uint8_t bits) {
  const int width = BitWidth(tensor.dtype());
  const int64_t bit = position * width;
  uint8_t* bytes = static_cast<uint8_t*>(tensor.data()) + (bit >> 3);
  const int mask = ((1 << width) - 1) << (bit & 7);
  const int field = (bits << (bit & 7)) & mask;
  bytes[0] = static_cast<uint8_t>((bytes[0] & ~mask) | field);
  if (mask > 0xff) bytes[1] = static_cast<uint8_t>((bytes[1] & ~(mask >> 8)) | (field >> 8));
}

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.size() == 0) return true;
  if (a.dtype() == DType::kString) {
    const auto strings = a.values<std::string>();
    return std::equal(strings.begin(), strings.end(), b.values<std::string>().begin());
  }
  if (BitWidth(a.dtype()) >= 8) return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    if (PackedElement(a, i) != PackedElement(b, i)) return false;
  }
  return true;
}

}  // namespace ortlite
