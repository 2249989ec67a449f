#include "bindings/python/native/maps.h"

#include <optional>
#include <utility>

#include "bindings/python/native/interpreter.h"

namespace ortlite::python {
namespace {

nb::handle encoder;  // Never released, like this module.

std::vector<nb::object> KeysToPython(const Tensor& keys) {
  std::vector<nb::object> objects;
  objects.reserve(keys.size());
  if (keys.dtype() == DType::kString) {
    for (const std::string& key : keys.values<std::string>()) objects.push_back(ToPython(key));
  } else {
    for (const int64_t key : keys.values<int64_t>()) objects.push_back(nb::int_(key));
  }
  return objects;
}

void Put(nb::handle map, nb::handle key, nb::handle value) {
  if (PyDict_SetItem(map.ptr(), key.ptr(), value.ptr()) != 0) throw nb::python_error();
}

// Unless the dict holds other objects than Python's own, or numbers that need a closer look.
template <typename Float>
std::optional<Value> PlainMap(nb::handle object, DType key_dtype) {
  const int64_t count = PyDict_Size(object.ptr());
  Tensor keys(key_dtype, {count});
  Tensor values(kDTypeOf<Float>, {count});
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  int overflow = 0;
  Py_ssize_t cursor = 0;
  for (int64_t at = 0; at < count && PyDict_Next(object.ptr(), &cursor, &key, &value) != 0; ++at) {
    if (key_dtype == DType::kString ? !PyUnicode_Check(key) : !PyLong_Check(key)) return std::nullopt;
    if (!PyFloat_Check(value) && !PyLong_Check(value)) return std::nullopt;
    if (key_dtype == DType::kString) {
      keys.values<std::string>()[at] = ToText(key);
    } else {
      keys.values<int64_t>()[at] = PyLong_AsLongLongAndOverflow(key, &overflow);
      if (overflow != 0) return std::nullopt;
    }
    const double number = PyFloat_Check(value) ? PyFloat_AsDouble(value)
                                               : static_cast<double>(PyLong_AsLongLongAndOverflow(value, &overflow));
    if (overflow != 0) return std::nullopt;
    values.values<Float>()[at] = static_cast<Float>(number);
  }
  return Value::Map(std::move(keys), std::move(values));
}

}  // namespace

void SetMapEncoder(nb::handle encode) { encoder = encode.inc_ref(); }

nb::object MapsToPython(const Value& maps) {
  const std::vector<nb::object> keys = KeysToPython(maps.map_keys());
  const Tensor& values = maps.map_values();
  const float* floats = values.dtype() == DType::kFloat32 ? values.values<float>().data() : nullptr;
  nb::object others;
  if (floats == nullptr) others = CallPython(ToPython(values.Reshaped({values.size()})).attr("tolist"), nb::tuple());
  const auto fill = [&](nb::handle map, int64_t row) {
    int64_t at = row * std::ssize(keys);
    for (const nb::object& key : keys) {
      Put(map, key, floats != nullptr ? nb::float_(double{floats[at]}) : nb::object(others[at]));
      ++at;
    }
  };

  nb::dict first;
  const int64_t rows = maps.kind() == ValueKind::kMap ? 1 : values.shape()[0];
  if (rows > 0) fill(first, 0);
  if (maps.kind() == ValueKind::kMap) return first;
  nb::list list;
  if (rows > 0) list.append(first);
  for (int64_t row = 1; row < rows; ++row) {
    // A copy has its hash table laid out already, so it never grows and each key is found at once.
    const nb::object map = nb::steal(PyDict_Copy(first.ptr()));
    if (!map.is_valid()) throw nb::python_error();
    fill(map, row);
    list.append(map);
  }
  return list;
}

Value LendMaps(nb::handle object, const ValueInfo& declared, Lender& lender) {
  const bool is_sequence = declared.kind == ValueKind::kMapSequence;
  if (!is_sequence && PyDict_CheckExact(object.ptr())) {
    std::optional<Value> map;
    if (declared.dtype == DType::kFloat32) map = PlainMap<float>(object, declared.key_dtype);
    if (declared.dtype == DType::kFloat64) map = PlainMap<double>(object, declared.key_dtype);
    if (map) return *std::move(map);
  }
  const nb::object encoded =
      CallPython(encoder, nb::make_tuple(object, ToPython(declared.name), static_cast<int>(declared.key_dtype),
                                         static_cast<int>(declared.dtype), is_sequence));
  if (encoded.is_none()) return {};
  Tensor keys = lender.LendEncoded(encoded[0]);
  return (is_sequence ? Value::MapSequence : Value::Map)(std::move(keys), lender.LendEncoded(encoded[1]));
}

}  // namespace ortlite::python
