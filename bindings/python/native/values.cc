#include "bindings/python/native/values.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "bindings/python/native/interpreter.h"
#include "bindings/python/native/maps.h"
#include "core/tensor/value_parts.h"
#include "ortlite/error.h"

namespace ortlite::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct PlainType {
  DType dtype;
  Code code;
  std::string_view formats;  // Of the buffer protocol, in native byte order. The item size tells widths apart.
};

constexpr std::array<PlainType, 12> kPlainTypes = {{
    {DType::kFloat32, Code::Float, "f"},
    {DType::kInt64, Code::Int, "lq"},
    {DType::kFloat16, Code::Float, "e"},
    {DType::kFloat64, Code::Float, "d"},
    {DType::kBool, Code::Bool, "?"},
    {DType::kInt8, Code::Int, "b"},
    {DType::kInt16, Code::Int, "h"},
    {DType::kInt32, Code::Int, "il"},
    {DType::kUint8, Code::UInt, "B"},
    {DType::kUint16, Code::UInt, "H"},
    {DType::kUint32, Code::UInt, "IL"},
    {DType::kUint64, Code::UInt, "LQ"},
}};

// Never released, like this module.
struct Converters {
  nb::handle array_type;
  nb::handle holder_type;
  nb::handle held_name;  // Of a holder's attribute.
  nb::handle encode;
  nb::handle encode_place;
  nb::handle decode;
} converters;

nb::object Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object MakeArray(const void* data, const Shape& shape, const int64_t* strides, Code code, int bits,
                     nb::handle owner) {
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  const nb::dlpack::dtype dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(bits), 1};
  return nb::ndarray<nb::numpy>(const_cast<void*>(data), sizes.size(), sizes.data(), owner, strides, dtype)
      .cast(nb::rv_policy::reference);
}

template <typename T>
nb::capsule Keep(const T& owner) {
  return nb::capsule(new T(owner), [](void* kept) noexcept { delete static_cast<T*>(kept); });
}

nb::object ToArray(const Tensor& tensor, int device_id) {
  if (tensor.device() == Device::kCuda) return nb::cast(CudaTensor{tensor, device_id});
  for (const PlainType& type : kPlainTypes) {
    if (type.dtype != tensor.dtype()) continue;
    return MakeArray(tensor.data(), tensor.shape(), nullptr, type.code, BitWidth(type.dtype), Keep(tensor.owner()));
  }
  nb::object elements;
  if (tensor.dtype() == DType::kString) {
    nb::list texts;
    for (const std::string& text : tensor.values<std::string>()) texts.append(ToPython(text));
    elements = texts;
  } else {
    elements = MakeArray(tensor.data(), {tensor.byte_size()}, nullptr, Code::UInt, 8, Keep(tensor.owner()));
  }
  return CallPython(converters.decode,
                    nb::make_tuple(static_cast<int>(tensor.dtype()), ToPython(tensor.shape()), elements));
}

DType ToDType(nb::handle code) { return static_cast<DType>(nb::cast<int>(code)); }

// Nothing unless the array of objects holds only str.
Value CopyTexts(const Py_buffer& buffer) {
  if (reinterpret_cast<uintptr_t>(buffer.buf) % alignof(PyObject*) != 0) return {};
  Tensor tensor(DType::kString, Shape(buffer.shape, buffer.shape + buffer.ndim));
  const auto* object = static_cast<PyObject* const*>(buffer.buf);
  for (std::string& text : tensor.values<std::string>()) {
    if (*object == nullptr || !PyUnicode_Check(*object)) return {};
    text = ToText(*object++);
  }
  return tensor;
}

}  // namespace

void SetConverters(nb::handle array_type, nb::handle holder_type, nb::handle encode, nb::handle encode_place,
                   nb::handle decode) {
  converters = {array_type.inc_ref(), holder_type.inc_ref(),  PyUnicode_InternFromString("_value"),
                encode.inc_ref(),     encode_place.inc_ref(), decode.inc_ref()};
}

nb::object ToPython(std::string_view text) {
  return Checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string ToText(nb::handle text) {
  if (nb::isinstance<nb::bytes>(text)) {
    const auto bytes = nb::borrow<nb::bytes>(text);
    return {bytes.c_str(), bytes.size()};
  }
  if (!nb::isinstance<nb::str>(text)) nb::raise_type_error("expected a str, but got %s", nb::inst_name(text).c_str());
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return {utf8, static_cast<size_t>(size)};
  PyErr_Clear();
  return ToText(Checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
}

nb::tuple ToPython(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return nb::tuple(sizes);
}

Shape ToShape(nb::handle sizes) {
  Shape shape;
  for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
  return shape;
}

nb::object ToPython(const Value& value, int device_id) {
  if (value.kind() == ValueKind::kNone) return nb::none();
  if (value.kind() == ValueKind::kTensor) return ToArray(value.tensor(), device_id);
  if (value.kind() != ValueKind::kSequence) return MapsToPython(value);
  nb::list arrays;
  for (const Tensor& tensor : value.sequence()) arrays.append(ToArray(tensor, device_id));
  return arrays;
}

void Lender::ReleaseBuffer::operator()(Py_buffer* buffer) const {
  PyBuffer_Release(buffer);
  delete buffer;
}

// Null unless the array is contiguous and of a type that the buffer protocol knows.
const Py_buffer* Lender::Hold(nb::handle array) {
  // It starts as zeros, whose release does nothing.
  Py_buffer* buffer = buffers_.emplace_back(Buffer(new Py_buffer())).get();
  if (PyObject_GetBuffer(array.ptr(), buffer, PyBUF_FULL_RO) != 0) {
    PyErr_Clear();
    return nullptr;
  }
  return PyBuffer_IsContiguous(buffer, 'C') != 0 ? buffer : nullptr;
}

nb::object Lender::StreamNumber() const {
  return stream_ == nullptr ? nb::none() : nb::cast(reinterpret_cast<uintptr_t>(stream_));
}

Value Lender::LendPlain(nb::handle object) {
  if (!object.type().is(converters.array_type)) {
    if (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(converters.holder_type.ptr())) != 0) {
      return LendPlain(Checked(PyObject_GenericGetAttr(object.ptr(), converters.held_name.ptr())));
    }
    return stream_ != nullptr && nb::isinstance<CudaTensor>(object) ? LendEncoded(object) : Value();
  }
  const Py_buffer* buffer = Hold(object);
  if (buffer == nullptr || std::string_view(buffer->format).size() != 1) return {};
  if (buffer->format[0] == 'O') return CopyTexts(*buffer);
  for (const PlainType& type : kPlainTypes) {
    if (type.formats.find(buffer->format[0]) == std::string_view::npos) continue;
    if (BitWidth(type.dtype) != 8 * buffer->itemsize) continue;
    if (reinterpret_cast<uintptr_t>(buffer->buf) % buffer->itemsize != 0) break;
    return Tensor::Borrow(type.dtype, Shape(buffer->shape, buffer->shape + buffer->ndim), buffer->buf);
  }
  return {};
}

Tensor Lender::LendEncoded(nb::handle encoded) {
  if (!nb::isinstance<nb::tuple>(encoded)) {
    held_.push_back(nb::borrow(encoded));
    return device_tensors_.emplace_back(nb::cast<CudaTensor*>(encoded))->tensor;
  }
  const DType dtype = ToDType(encoded[0]);
  const nb::object elements = encoded[2];
  if (dtype == DType::kString) {
    Tensor tensor(dtype, ToShape(encoded[1]));
    size_t index = 0;
    for (std::string& text : tensor.values<std::string>()) text = ToText(elements[index++]);
    return tensor;
  }
  const Py_buffer* buffer = Hold(elements);
  Tensor tensor = Tensor::Borrow(dtype, ToShape(encoded[1]), buffer != nullptr ? buffer->buf : nullptr);
  if (buffer == nullptr || buffer->len != tensor.byte_size()) nb::raise("the elements do not fill the tensor");
  return tensor;
}

Value Lender::Lend(nb::handle object, const ValueInfo& declared) {
  if (object.is_none()) return {};
  if (HoldsMaps(declared.kind)) return LendMaps(object, declared, *this);
  const nb::object encoded =
      CallPython(converters.encode, nb::make_tuple(object, ToPython(declared.name), static_cast<int>(declared.dtype),
                                                   declared.kind == ValueKind::kSequence, StreamNumber()));
  if (encoded.is_none()) return {};
  if (!nb::isinstance<nb::list>(encoded)) return LendEncoded(encoded);
  std::vector<Tensor> tensors;
  for (const nb::handle element : encoded) tensors.push_back(LendEncoded(element));
  const DType dtype = tensors.empty() ? declared.dtype : tensors[0].dtype();
  return {dtype, std::move(tensors)};
}

Tensor Lender::LendPlace(const std::string& name, nb::handle object) {
  if (object.is_none()) return {};
  if (const Value plain = LendPlain(object); plain.kind() == ValueKind::kTensor && plain.dtype() != DType::kString) {
    const bool read_only =
        plain.tensor().device() == Device::kCuda ? device_tensors_.back()->read_only : buffers_.back()->readonly != 0;
    if (!read_only) return plain.tensor();
  }
  const nb::object encoded =
      CallPython(converters.encode_place, nb::make_tuple(object, ToPython(name), StreamNumber()));
  return encoded.is_none() ? Tensor() : LendEncoded(encoded);
}

nb::tuple ViewDlpackBits(nb::handle object) {
  nb::ndarray<nb::ro, nb::device::cpu> array;
  if (!nb::try_cast(object, array, /*convert=*/false) || array.dtype().lanes != 1)
    return nb::make_tuple(-1, nb::none());
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::make_tuple(array.dtype().code, MakeArray(array.data(), shape, array.stride_ptr(), Code::UInt,
                                                      array.dtype().bits, Keep(array)));
}

nb::object OfferDlpackBits(nb::handle bits, uint8_t dlpack_code) {
  const auto array = nb::cast<nb::ndarray<nb::device::cpu>>(bits, /*convert=*/false);
  const std::vector<size_t> sizes(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::ndarray<nb::array_api>(array.data(), sizes.size(), sizes.data(), bits, array.stride_ptr(),
                                    {dlpack_code, array.dtype().bits, 1}, nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

}  // namespace ortlite::python
