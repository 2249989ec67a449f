// The other tables that OrtApi leads to. None is implemented, but the C# binding copies one as it starts, and would
// fail on NULL.
#include <array>

#include "bindings/onnxruntime/entries.h"

namespace ortlite::onnxruntime {
namespace {

constexpr size_t kPlaces = 128;  // Several times what any has.

template <typename Api>
const Api* RefusingTable(OrtStatus* (*refuse)()) {
  static const auto table = [refuse] {
    std::array<OrtStatus* (*)(), kPlaces> entries{};
    entries.fill(refuse);
    return entries;
  }();
  return reinterpret_cast<const Api*>(table.data());
}

}  // namespace

const OrtCompileApi* GetCompileApi() noexcept {
  return RefusingTable<OrtCompileApi>(
      [] { return CreateStatus(ErrorCode::kNotImplemented, "ortlite does not implement OrtCompileApi"); });
}

const OrtInteropApi* GetInteropApi() noexcept {
  return RefusingTable<OrtInteropApi>(
      [] { return CreateStatus(ErrorCode::kNotImplemented, "ortlite does not implement OrtInteropApi"); });
}

const OrtModelEditorApi* GetModelEditorApi() noexcept {
  return RefusingTable<OrtModelEditorApi>(
      [] { return CreateStatus(ErrorCode::kNotImplemented, "ortlite does not implement OrtModelEditorApi"); });
}

}  // namespace ortlite::onnxruntime
