#include "runtime/plugin.h"

#include <array>
#include <deque>
#include <new>
#include <utility>

#include "core/error.h"
#include "core/function_ref.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "core/system/process.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

namespace ortlite {
namespace {

constexpr std::array<std::pair<ErrorKind, OrtliteStatus>, 5> kStatuses = {{
    {ErrorKind::kInvalid, ORTLITE_INVALID},
    {ErrorKind::kUnsupported, ORTLITE_UNSUPPORTED},
    {ErrorKind::kIo, ORTLITE_IO},
    {ErrorKind::kOutOfMemory, ORTLITE_OUT_OF_MEMORY},
    {ErrorKind::kCancelled, ORTLITE_CANCELLED},
}};

ErrorKind KindOf(OrtliteStatus status) {
  for (const auto& [kind, code] : kStatuses) {
    if (code == status) return kind;
  }
  return ErrorKind::kInvalid;
}

OrtliteStatus StatusOf(ErrorKind wanted) {
  for (const auto& [kind, code] : kStatuses) {
    if (kind == wanted) return code;
  }
  return ORTLITE_INTERNAL;
}

struct AttributeAsTensor {
  template <typename T>
  Tensor operator()(const T& value) const {
    return Tensor::Borrow(kDTypeOf<T>, {}, &value);
  }
  template <typename T>
  Tensor operator()(const std::vector<T>& values) const {
    return Tensor::Borrow(kDTypeOf<T>, {std::ssize(values)}, values.data());
  }
  Tensor operator()(const Tensor& tensor) const { return tensor; }
};

// One call of an operator's function. No exception may pass through that function, so the first failure of a callback
// is kept and thrown afterwards.
class Call : private OrtliteCall {
 public:
  Call(const CustomNode& node, std::span<const Tensor> given) : OrtliteCall{} {
    for (const auto& [name, value] : node.attributes) {
      const Tensor& tensor = attribute_tensors_.emplace_back(std::visit(AttributeAsTensor(), value));
      attribute_views_.push_back({name.c_str(), std::holds_alternative<Tensor>(value), View(tensor)});
    }
    for (const Tensor& tensor : given) input_views_.push_back(View(tensor));
    opset = node.opset;
    attribute_count = attribute_views_.size();
    attributes = attribute_views_.data();
    input_count = input_views_.size();
    inputs = input_views_.data();
    wanted_outputs = node.output_count;
    describe_output = DescribeOutput;
    write_string = WriteString;
    fail = RecordFailure;
  }

  std::vector<TensorType> Infer(const OrtliteOperator& op) {
    Finish(op.infer(op.user_data, this));
    return std::move(types_);
  }

  void Compute(const OrtliteOperator& op, std::span<Tensor> results) {
    std::vector<OrtliteArray> views;
    for (const Tensor& tensor : results) {
      views.push_back(View(tensor));
      if (tensor.dtype() == DType::kString) views.back().data = nullptr;
    }
    results_ = results;
    output_count = views.size();
    outputs = views.data();
    Finish(op.compute(op.user_data, this));
  }

 private:
  OrtliteArray View(const Tensor& tensor) { return ArrayOf(tensor, strings_.emplace_back()); }

  void Finish(OrtliteStatus status) const {
    if (status_ != ORTLITE_OK) Fail(KindOf(status_), "{}", Printable(message_));
    if (status != ORTLITE_OK) Fail(KindOf(status), "the operator failed with status {}", status);
  }

  static OrtliteStatus Guard(OrtliteCall* call, FunctionRef<void(Call&)> body) noexcept {
    if (call == nullptr) return ORTLITE_INVALID;
    Call& self = *static_cast<Call*>(call);
    try {
      if (self.status_ == ORTLITE_OK) body(self);
    } catch (...) {
      self.status_ = DescribeException(self.message_);
    }
    return self.status_;
  }

  static OrtliteStatus DescribeOutput(OrtliteCall* call, OrtliteDType dtype, const int64_t* shape, size_t rank) {
    return Guard(call, [&](Call& self) {
      if (self.output_count > 0) Invalid("only the shape function may describe outputs");
      self.types_.push_back({DTypeFromCode(dtype), ShapeOf(shape, rank)});
    });
  }

  static OrtliteStatus WriteString(OrtliteCall* call, size_t output, int64_t element, OrtliteString text) {
    return Guard(call, [&](Call& self) {
      if (output >= self.results_.size() || element < 0 || element >= self.results_[output].size()) {
        Invalid("the operator wrote element {} of output {}, which does not exist", element, output);
      }
      self.results_[output].values<std::string>()[element] = StringOf(text);
    });
  }

  static OrtliteStatus RecordFailure(OrtliteCall* call, OrtliteStatus status, const char* message) {
    return Guard(call,
                 [&](Call&) { throw Error(KindOf(status), message != nullptr ? message : "the operator failed"); });
  }

  // The views point into these.
  std::deque<Tensor> attribute_tensors_;
  std::deque<std::vector<OrtliteString>> strings_;

  std::vector<OrtliteAttribute> attribute_views_;
  std::vector<OrtliteArray> input_views_;
  std::vector<TensorType> types_;
  std::span<Tensor> results_;
  OrtliteStatus status_ = ORTLITE_OK;
  std::string message_;
};

CustomOperator OperatorOf(const OrtliteOperator& op) {
  if (op.domain == nullptr || op.name == nullptr) Invalid("an operator lacks its domain or its name");
  if (op.infer == nullptr || op.compute == nullptr) Invalid("the operator {} lacks a function", Quoted(op.name));
  if (op.shape_inputs == nullptr && op.shape_input_count > 0) {
    Invalid("the operator {} counts {} shape inputs, but lists none", Quoted(op.name), op.shape_input_count);
  }
  return {
      .domain = op.domain,
      .name = op.name,
      .infer = [op](const CustomNode& node, std::span<const Tensor> inputs) { return Call(node, inputs).Infer(op); },
      .compute = [op](const CustomNode& node, std::span<const Tensor> inputs,
                      std::span<Tensor> outputs) { Call(node, inputs).Compute(op, outputs); },
      .shape_inputs = {op.shape_inputs, op.shape_inputs + op.shape_input_count}};
}

const OrtliteOperatorSet& OperatorSetOf(const std::string& path) {
  void* entry = nullptr;
  try {
    // A bare name is a file in the current folder, as everywhere else, and is not sought on the library path.
    entry = LoadFunction(AbsolutePath(path), "OrtlitePluginOperators");
  } catch (const Error& error) {
    if (std::string_view(error.what()).ends_with("OrtlitePluginOperators")) {
      Invalid("it is no plug-in of ortlite, as it does not define OrtlitePluginOperators");
    }
    throw;
  }
  const OrtliteOperatorSet* set = reinterpret_cast<decltype(&OrtlitePluginOperators)>(entry)();
  if (set == nullptr) Invalid("OrtlitePluginOperators returned NULL");
  return *set;
}

}  // namespace

std::vector<CustomOperator> OperatorsOf(const OrtliteOperatorSet& set) {
  if (set.abi == 0) Invalid("the operator set's ABI version is 0; set it to ORTLITE_OPERATOR_ABI");
  if (set.abi > ORTLITE_OPERATOR_ABI) {
    Unsupported("the operators were built for ABI version {}, but this ortlite knows versions up to {}", set.abi,
                ORTLITE_OPERATOR_ABI);
  }
  if (set.error != nullptr) Unsupported("{}", Printable(set.error));
  if (set.operators == nullptr && set.operator_count > 0) {
    Invalid("the set counts {} operators, but lists none", set.operator_count);
  }
  std::vector<CustomOperator> operators;
  for (const OrtliteOperator& op : std::span(set.operators, set.operator_count)) operators.push_back(OperatorOf(op));
  return operators;
}

std::vector<CustomOperator> LoadPlugin(const std::string& path) {
  const InputFile file(path);
  try {
    CheckIsWholeLibrary(file);
    return OperatorsOf(OperatorSetOf(path));
  } catch (const Error& error) {
    Fail(error.kind(), "cannot load the plug-in {}: {}", Quoted(path), error.what());
  }
}

OrtliteArray ArrayOf(const Tensor& tensor, std::vector<OrtliteString>& strings) {
  OrtliteArray array = {.dtype = static_cast<OrtliteDType>(tensor.dtype()),
                        .device = static_cast<OrtliteDevice>(tensor.device()),
                        .rank = tensor.shape().size(),
                        .shape = tensor.shape().data(),
                        .size = tensor.size(),
                        .data = const_cast<void*>(tensor.data())};
  if (tensor.dtype() == DType::kString && tensor.data() != nullptr) {
    strings.clear();
    for (const std::string& text : tensor.values<std::string>()) strings.push_back({text.c_str(), text.size()});
    array.data = strings.data();
  }
  return array;
}

Shape ShapeOf(const int64_t* shape, size_t rank) {
  if (shape == nullptr && rank > 0) Invalid("the shape is NULL, but the rank is {}", rank);
  Shape sizes(shape, shape + rank);
  ElementCount(sizes);
  return sizes;
}

std::string StringOf(OrtliteString text) {
  if (text.size == 0) return {};
  if (text.data == nullptr) Invalid("a string of {} bytes is NULL", text.size);
  return {text.data, text.size};
}

OrtliteStatus DescribeException(std::string& message) noexcept {
  OrtliteStatus status = ORTLITE_INTERNAL;
  const char* text = "an unknown exception was thrown";
  try {
    throw;
  } catch (const Error& error) {
    status = StatusOf(error.kind());
    text = error.what();
  } catch (const std::bad_alloc&) {
    status = ORTLITE_OUT_OF_MEMORY;
    text = "out of memory";
  } catch (const std::exception& error) {
    text = error.what();
  } catch (...) {
  }
  // The caller's catch block keeps the exception, and so the text, alive.
  try {
    message = text;
  } catch (const std::bad_alloc&) {
    message.clear();
  }
  return status;
}

}  // namespace ortlite
