#include "tools/formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "core/unicode.h"
#include "tools/support/numbers.h"

namespace ortlite::cli {
namespace {

struct NpyType {
  DType dtype;
  std::string_view code;
};

constexpr std::array kNpyTypes = {
    NpyType{DType::kBool, "b1"},      NpyType{DType::kInt8, "i1"},        NpyType{DType::kInt16, "i2"},
    NpyType{DType::kInt32, "i4"},     NpyType{DType::kInt64, "i8"},       NpyType{DType::kUint8, "u1"},
    NpyType{DType::kUint16, "u2"},    NpyType{DType::kUint32, "u4"},      NpyType{DType::kUint64, "u8"},
    NpyType{DType::kFloat16, "f2"},   NpyType{DType::kFloat32, "f4"},     NpyType{DType::kFloat64, "f8"},
    NpyType{DType::kComplex64, "c8"}, NpyType{DType::kComplex128, "c16"},
};

constexpr int64_t kCodePointBytes = 4;
constexpr int64_t kVersionEnd = 8;  // The magic and two version bytes.

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
  int64_t data_offset = 0;
};

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header Parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    Expect("{");
    while (!Accept("}")) {
      const std::string key = String();
      Expect(":");
      if (key == "descr") {
        if (Accept("[")) Unsupported("it holds a structured array. Save each field as an array of its own");
        descr = String();
      } else if (key == "fortran_order") {
        fortran_order = Accept("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape") {
        shape = Tuple();
      } else {
        Invalid("its header has the unknown key {}", Quoted(key));
      }
      Accept(",");
    }
    if (!descr || !fortran_order || !shape) Invalid("its header lacks descr, fortran_order or shape");
    return {*descr, *fortran_order, *shape};
  }

 private:
  [[noreturn]] void Damaged() const { Invalid("its header is damaged at {}", Quoted(rest_.substr(0, 20))); }

  bool Accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Damaged();
  }

  std::string String() {
    Accept("u");  // Python 2
    const char quote = Accept("\"") ? '"' : '\'';
    if (quote == '\'') Expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) Damaged();
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape Tuple() {
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) Damaged();
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      Accept("L");  // Python 2
      Accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

std::string ReadHeaderBytes(const InputFile& file, int64_t offset, int64_t bytes) {
  if (bytes > file.size() - offset) Invalid("it is truncated: it ends within its header, after {} bytes", file.size());
  std::string text(bytes, '\0');
  file.Read(offset, bytes, text.data());
  return text;
}

Header ReadHeader(const InputFile& file) {
  const std::string start = ReadHeaderBytes(file, 0, kVersionEnd);
  if (!start.starts_with(kNpyMagic)) Invalid("it is not a .npy file");
  const int version = static_cast<uint8_t>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) Unsupported("it has the unknown .npy format version {}", version);
  const int64_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, ReadHeaderBytes(file, kVersionEnd, length_bytes).data(), length_bytes);
  Header header = HeaderParser(ReadHeaderBytes(file, kVersionEnd + length_bytes, length)).Parse();
  header.data_offset = kVersionEnd + length_bytes + length;
  return header;
}

struct Encoding {
  DType dtype = DType::kUndefined;
  int64_t item_bytes = 0;
  int64_t word_bytes = 1;  // The unit that has a byte order.
  bool big_endian = false;
};

Encoding ParseDescr(std::string_view descr, DType expected) {
  std::string_view code = descr;
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O')) {
    Unsupported(
        "it holds Python objects as a pickle, which is never loaded. Save an array of numbers or of text instead, "
        "with x.astype(np.float32) or x.astype(str)");
  }
  for (const NpyType& type : kNpyTypes) {
    if (type.code != code) continue;
    const int64_t bytes = BitWidth(type.dtype) / 8;
    return {type.dtype, bytes, kComplexTypes.Has(type.dtype) ? bytes / 2 : bytes, big_endian};
  }
  int64_t width = -1;
  if (code.size() > 1 && code.find_first_not_of("0123456789", 1) == std::string_view::npos) {
    std::from_chars(code.data() + 1, code.data() + code.size(), width);
  }
  if (width >= 0 && code[0] == 'S') return {DType::kString, width};
  if (width >= 0 && code[0] == 'U') {
    return {DType::kString, CheckedMultiply(width, kCodePointBytes), kCodePointBytes, big_endian};
  }
  const bool untyped = code == "V1" || code == "V2" || code == "f1";
  if (untyped && expected != DType::kUndefined && NpyStorageType(expected) != expected &&
      BitWidth(expected) == 8 * width) {
    return {expected, width, width, big_endian};
  }
  Unsupported("its element type {} has no counterpart in ONNX. Convert it first, as with x.astype(np.float32)",
              Quoted(descr));
}

void ReadItems(const InputFile& file, int64_t offset, const Encoding& encoding, Tensor& items) {
  if (items.size() == 0) return;
  auto* bytes = static_cast<uint8_t*>(items.data());
  const int64_t size = items.byte_size();
  file.Read(offset, size, bytes);
  if (encoding.big_endian) {
    for (int64_t at = 0; at < size; at += encoding.word_bytes)
      std::reverse(bytes + at, bytes + at + encoding.word_bytes);
  }
  if (items.dtype() == DType::kBool)
    std::replace_if(
        bytes, bytes + size, [](uint8_t byte) { return byte > 1; }, 1);
}

// Items have one width, and are padded with zeros.
Tensor DecodeStrings(const Tensor& items, const Encoding& encoding, const Shape& shape) {
  Tensor strings(DType::kString, shape);
  if (items.size() == 0) return strings;
  const auto* item = static_cast<const char*>(items.data());
  std::u32string points(encoding.item_bytes / kCodePointBytes, U'\0');
  for (std::string& text : strings.values<std::string>()) {
    if (encoding.word_bytes == kCodePointBytes) {
      std::memcpy(points.data(), item, encoding.item_bytes);
      const std::optional<std::string> encoded = ToUtf8(points);
      if (!encoded) Invalid("it holds text that is not valid Unicode");
      text = *encoded;
    } else {
      text.assign(item, encoding.item_bytes);
    }
    text.erase(text.find_last_not_of('\0') + 1);
    item += encoding.item_bytes;
  }
  return strings;
}

Tensor FromFortranOrder(const Tensor& stored) {
  const Shape& shape = stored.shape();
  if (stored.size() == 0 || stored.rank() < 2) return stored;
  AxisOrder order = RowMajorOrder(stored.rank());
  std::reverse(order.begin(), order.end());
  Tensor tensor = UninitializedTensor(stored.dtype(), shape);
  CopyStrided(shape, stored, {0, DenseStrides(shape, order)}, tensor, {0, DenseStrides(shape)});
  return tensor;
}

Tensor ReadArray(const InputFile& file, DType expected) {
  const Header header = ReadHeader(file);
  const Encoding encoding = ParseDescr(header.descr, expected);
  const int64_t bytes = CheckedMultiply(ElementCount(header.shape), encoding.item_bytes);
  if (bytes > file.size() - header.data_offset) {
    Invalid("it is truncated: {} takes {} bytes, but only {} follow the header",
            ToString(TensorType{encoding.dtype, header.shape}), bytes, file.size() - header.data_offset);
  }
  const bool strings = encoding.dtype == DType::kString;
  Tensor tensor =
      strings ? UninitializedTensor(DType::kUint8, {bytes}) : UninitializedTensor(encoding.dtype, header.shape);
  ReadItems(file, header.data_offset, encoding, tensor);
  if (strings) tensor = DecodeStrings(tensor, encoding, header.shape);
  return header.fortran_order ? FromFortranOrder(tensor) : tensor;
}

std::string HeaderOf(std::string_view descr, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  if (shape.size() == 1) sizes += ',';
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);

  // The data starts at a multiple of 64 bytes. Version 1 has two bytes for the length.
  constexpr int64_t kDataAlignment = 64;
  const auto unpadded = static_cast<int64_t>(text.size()) + 1;
  const bool short_header = unpadded + kDataAlignment <= 0xffff;
  const int64_t length_bytes = short_header ? 2 : 4;
  const int64_t length = RoundUp(kVersionEnd + length_bytes + unpadded, kDataAlignment) - kVersionEnd - length_bytes;
  text.resize(length - 1, ' ');

  std::string start(kNpyMagic);
  start += {short_header ? '\1' : '\2', '\0'};
  for (int64_t byte = 0; byte < length_bytes; ++byte) start += static_cast<char>(length >> (8 * byte));
  return start + text + '\n';
}

template <typename Text>
EncodedNpy EncodePadded(std::string_view kind, std::span<const Text> items, const Shape& shape) {
  size_t width = 1;
  for (const Text& item : items) width = std::max(width, item.size());
  constexpr size_t kUnit = sizeof(typename Text::value_type);
  Tensor data(DType::kUint8, {std::ssize(items), static_cast<int64_t>(width * kUnit)});
  for (size_t index = 0; index < items.size(); ++index) {
    std::memcpy(&data.values<uint8_t>()[index * width * kUnit], items[index].data(), items[index].size() * kUnit);
  }
  return {HeaderOf(fmt::format("{}{}", kind, width), shape), data};
}

EncodedNpy EncodeStrings(const Tensor& tensor) {
  std::vector<std::u32string> texts;
  for (const std::string& bytes : tensor.values<std::string>()) {
    std::optional<std::u32string> text = FromUtf8(bytes);
    if (!text) return EncodePadded("|S", tensor.values<std::string>(), tensor.shape());
    texts.push_back(*std::move(text));
  }
  return EncodePadded<std::u32string>("<U", texts, tensor.shape());
}

}  // namespace

Tensor ReadNpy(const InputFile& file, DType expected) {
  try {
    return ReadArray(file, expected);
  } catch (const Error& error) {
    Fail(error.kind(), "cannot read {}: {}", Quoted(file.path()), error.what());
  }
}

DType NpyStorageType(DType dtype) {
  if (dtype == DType::kBfloat16 || kTinyFloatTypes.Has(dtype)) return DType::kFloat32;
  if (dtype == DType::kInt4 || dtype == DType::kInt2) return DType::kInt8;
  if (dtype == DType::kUint4 || dtype == DType::kUint2) return DType::kUint8;
  return dtype;
}

EncodedNpy EncodeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return EncodeStrings(tensor);
  const DType dtype = NpyStorageType(tensor.dtype());
  const NpyType& type = *std::ranges::find(kNpyTypes, dtype, &NpyType::dtype);
  return {HeaderOf(fmt::format("{}{}", BitWidth(dtype) == 8 ? '|' : '<', type.code), tensor.shape()),
          dtype == tensor.dtype() ? tensor : ConvertTensor(tensor, dtype)};
}

void WriteNpy(const Tensor& tensor, StagedFile& file) {
  const EncodedNpy encoded = EncodeNpy(tensor);
  file.Write(encoded.header);
  file.Write(encoded.data_bytes());
}

}  // namespace ortlite::cli
