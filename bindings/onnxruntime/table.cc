// The table itself, and the answers of the entries that are missing.
#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "bindings/onnxruntime/guard.h"
#include "bindings/onnxruntime/status.h"
#include "core/unicode.h"
#include "ortlite/model.h"

namespace ortlite::onnxruntime {
namespace {

// The release whose interface ortlite follows. Clients compare this with the oldest that they accept.
constexpr const char* kRelease = "1.32.0";

using Function = void (*)();

constexpr auto kNames = std::to_array<const char*>({
#define ORTLITE_CHECKED(name, ...) #name,
#define ORTLITE_PLAIN(result, name, ...) #name,
#define ORTLITE_MISSING(name) #name,
#define ORTLITE_EMPTY(name) #name,
#include "bindings/onnxruntime/entries.inc"
});

enum Place : size_t {
#define ORTLITE_CHECKED(name, ...) k##name,
#define ORTLITE_PLAIN(result, name, ...) k##name,
#define ORTLITE_MISSING(name) k##name,
#define ORTLITE_EMPTY(name) k##name,
#include "bindings/onnxruntime/entries.inc"
};

// Later versions only add to the table's end.
constexpr size_t kLaterPlaces = 256;

[[gnu::noinline]] OrtStatus* MissingAt(size_t place) noexcept {
  try {
    if (place < kNames.size()) Unsupported("ortlite does not implement OrtApi::{}", kNames[place]);
    Unsupported("ortlite does not implement entry {} of OrtApi, which came after version 24", place);
  } catch (...) {
    return CurrentStatus();
  }
}

// These two serve any signature, since it is the caller who removes the arguments.
template <size_t kPlace>
OrtStatus* Missing() noexcept {
  return MissingAt(kPlace);
}

void* Empty() noexcept { return nullptr; }

template <size_t... kLater>
auto MakeTable(std::index_sequence<kLater...> /*later*/) {
  return std::array<Function, kNames.size() + kLaterPlaces>{
#define ORTLITE_CHECKED(name, ...) reinterpret_cast<Function>(&Guarded<&name>::Call),
#define ORTLITE_PLAIN(result, name, ...) reinterpret_cast<Function>(&name),
#define ORTLITE_MISSING(name) reinterpret_cast<Function>(&Missing<k##name>),
#define ORTLITE_EMPTY(name) reinterpret_cast<Function>(&Empty),
#include "bindings/onnxruntime/entries.inc"
      reinterpret_cast<Function>(&Missing<kNames.size() + kLater>)...};
}

const auto& Table() {
  static const auto table = MakeTable(std::make_index_sequence<kLaterPlaces>());
  return table;
}

const OrtApi* ApiOf(uint32_t version) {
  return version > 0 ? reinterpret_cast<const OrtApi*>(Table().data()) : nullptr;
}

}  // namespace

const OrtApiBase& ApiBase() {
  static constexpr OrtApiBase kBase = {ApiOf, [] { return kRelease; }};
  return kBase;
}

Path::Path(const char16_t* given) {
  std::optional<std::string> converted = ToUtf8(std::u16string_view(given));
  if (!converted) Invalid("the path is not valid UTF-16");
  text = *std::move(converted);
}

void RequireArguments(Function function, std::initializer_list<bool> missing) {
  const auto* first = std::ranges::find(missing, true);
  if (first == missing.end()) return;
  const size_t place = std::ranges::find(Table(), function) - Table().begin();
  Invalid("argument {} of {} is NULL", first - missing.begin() + 1, place < kNames.size() ? kNames[place] : "the call");
}

const char* GetBuildInfoString() noexcept {
  static const auto text = [] {
    std::array<char, 64> characters{};
    std::snprintf(characters.data(), characters.size(), "ortlite %.*s, as onnxruntime %s",
                  static_cast<int>(Version().size()), Version().data(), kRelease);
    return characters;
  }();
  return text.data();
}

}  // namespace ortlite::onnxruntime
