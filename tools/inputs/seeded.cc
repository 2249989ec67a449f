#include "tools/inputs/seeded.h"

#include <algorithm>
#include <random>
#include <utility>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/shape.h"
#include "tools/inputs/conform.h"
#include "tools/inputs/sources.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

std::string ShapeText(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return Join(sizes, "x");
}

int64_t AssumedSize(const std::vector<Dimension>& axes, size_t axis) {
  const std::string name = Lowercase(axes[axis].name);
  if (name.find("batch") != std::string::npos || name == "n" || (axis == 0 && axes.size() > 1)) return 1;
  if (name.find("channel") != std::string::npos) return 3;
  const bool no_fixed_channels = axes.size() == 4 && !axes[1].size && axes[3].size.value_or(5) > 4;
  if (axis == 1 && no_fixed_channels) return 3;
  if (axes.size() == 4) return 256;
  return axes.size() > 4 ? 32 : 128;
}

std::vector<std::string> SettableNames(const std::vector<ValueInfo>& declared) {
  std::vector<std::string> names;
  for (const ValueInfo& input : declared) {
    if (input.has_default) continue;
    names.push_back(input.name);
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      if (!axis.size && !axis.name.empty()) names.push_back(axis.name);
    }
  }
  return names;
}

}  // namespace

ShapeChooser::ShapeChooser(const std::vector<ValueInfo>& declared, std::map<std::string, Shape> dimensions,
                           const std::vector<NamedValue>& given)
    : dimensions_(std::move(dimensions)) {
  const std::vector<std::string> names = SettableNames(declared);
  for (const auto& [name, sizes] : dimensions_) {
    if (std::ranges::count(names, name) == 0) {
      Invalid("--dim: the model has no open axis and no input {}.{} {}", Quoted(name), Suggestion(name, names),
              ListInputs(declared));
    }
    if (sizes.size() != 1 && std::ranges::count(declared, name, &ValueInfo::name) == 0) {
      Invalid("--dim: {} is one axis, and takes one size", Quoted(name));
    }
  }
  for (const auto& [name, value] : given) {
    const ValueInfo& input = *std::ranges::find(declared, name, &ValueInfo::name);
    if (value.kind() != ValueKind::kTensor || !input.shape) continue;
    for (int axis = 0; axis < value.tensor().rank(); ++axis) {
      const std::string& label = (*input.shape)[axis].name;
      const Shape size = {value.tensor().shape()[axis]};
      if (label.empty() || dimensions_.emplace(label, size).first->second == size) continue;
      Note(fmt::format("input {} is given, so its axis {} is {}", Quoted(name), Quoted(label), size[0]));
    }
  }
}

TensorType ShapeChooser::Choose(const ValueInfo& input) {
  const DType dtype = input.dtype == DType::kUndefined ? DType::kFloat32 : input.dtype;
  // An axis may share its input's name.
  const bool names_axis = input.shape && std::ranges::count(*input.shape, input.name, &Dimension::name) > 0;
  if (const auto whole = dimensions_.find(input.name);
      whole != dimensions_.end() && !(names_axis && whole->second.size() == 1)) {
    if (input.shape && !Fits(whole->second, *input.shape)) {
      Invalid("--dim: input {} is {}, and cannot be {}", Quoted(input.name), DescribeType(input),
              ShapeText(whole->second));
    }
    return {dtype, whole->second};
  }
  if (!input.shape) {
    Invalid("the model does not state the shape of input {}. Pass it as --dim {}=1x3x224x224, or pass a file",
            Quoted(input.name), Printable(input.name));
  }
  Shape shape;
  bool assumed_unnamed = false;
  for (const Dimension& axis : *input.shape) {
    const int64_t assumed = AssumedSize(*input.shape, shape.size());
    if (axis.size || axis.name.empty()) {
      assumed_unnamed = assumed_unnamed || !axis.size;
      shape.push_back(axis.size.value_or(assumed));
      continue;
    }
    const auto [place, added] = dimensions_.emplace(axis.name, Shape{assumed});
    if (added) assumptions_.push_back(fmt::format("--dim {}={}", Printable(axis.name), assumed));
    shape.push_back(place->second[0]);
  }
  if (assumed_unnamed) assumptions_.push_back(fmt::format("--dim {}={}", Printable(input.name), ShapeText(shape)));
  return {dtype, shape};
}

void ShapeChooser::NoteAssumptions() const {
  if (!assumptions_.empty()) Note("the model leaves sizes open; assuming " + Join(assumptions_, " "));
}

Value SeededValue(const ValueInfo& input, const TensorType& type, uint64_t seed) {
  Tensor tensor(type.dtype, type.shape);
  std::mt19937_64 random(seed);
  if (type.dtype == DType::kString) {
    for (std::string& text : tensor.values<std::string>()) text = std::to_string(random() % 100);
  } else if (kRealTypes.Has(type.dtype)) {
    const bool whole = kWholeTypes.Has(type.dtype);
    const bool ones = whole && (tensor.size() == 1 || Lowercase(input.name).find("mask") != std::string::npos);
    const uint64_t choices = type.dtype == DType::kUint8 ? 256 : type.dtype == DType::kInt8 ? 128 : 2;
    for (int64_t first = 0; first < tensor.size(); first += kBlockSize) {
      std::vector<double> block(std::min(kBlockSize, tensor.size() - first), 1);
      for (double& value : block) {
        // The standard's distributions differ between libraries.
        if (!ones)
          value = whole ? static_cast<double>(random() % choices) : static_cast<double>(random() >> 40) * 0x1p-24;
      }
      Narrow<double>(block, tensor, first);
    }
  }
  return input.kind == ValueKind::kSequence ? Value(type.dtype, {tensor}) : Value(tensor);
}

}  // namespace ortlite::cli
