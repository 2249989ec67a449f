// Domains of custom operators, and the libraries that register them.
#include <memory>

#include "bindings/onnxruntime/custom_operators.h"
#include "bindings/onnxruntime/session_options.h"
#include "bindings/onnxruntime/signature.h"
#include "bindings/onnxruntime/status.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "core/system/process.h"
#include "runtime/plugin.h"

namespace ortlite::onnxruntime {

// Options and sessions share its content, so the order in which a client releases them does not matter.
struct OrtCustomOpDomain {
  std::shared_ptr<CustomDomain> content;
};

namespace {

constexpr const char* kRegister = "RegisterCustomOps";

using RegisterFunction = OrtStatus* (*)(OrtSessionOptions* options, const OrtApiBase* base);

// A bare name is sought where the system looks for libraries.
void* OpenChecked(const std::string& path) {
  if (path.empty()) Invalid("the library's name is empty");
  try {
    if (ToPath(path).has_parent_path()) CheckIsWholeLibrary(InputFile(path));
    return OpenLibrary(path);
  } catch (const Error& error) {
    Fail(error.kind(), "cannot load the library {}: {}", Quoted(path), error.what());
  }
}

// Options get all of a library's domains, or none.
void Register(OrtSessionOptions& options, void* library, const std::string& name) {
  void* function = FindSymbol(library, name.c_str());
  if (function == nullptr) Invalid("there is no function {}", Quoted(name));
  const size_t known = options.domains.size();
  try {
    ThrowIfFailed(reinterpret_cast<RegisterFunction>(function)(&options, &ApiBase()));
  } catch (...) {
    options.domains.resize(known);
    throw;
  }
}

}  // namespace

void CreateCustomOpDomain(Text name, OrtCustomOpDomain*& domain) {
  domain = new OrtCustomOpDomain{std::make_shared<CustomDomain>(CustomDomain{std::string(name)})};
}

void ReleaseCustomOpDomain(OrtCustomOpDomain* domain) noexcept { delete domain; }
void CustomOpDomain_Add(OrtCustomOpDomain& domain, const OrtCustomOp& op) { domain.content->operators.push_back(&op); }
void AddCustomOpDomain(OrtSessionOptions& options, OrtCustomOpDomain& domain) {
  options.domains.push_back(domain.content);
}

// The caller closes the library, after a failure too.
void RegisterCustomOpsLibrary(OrtSessionOptions& options, Text path, void*& library) {
  library = nullptr;
  library = OpenChecked(std::string(path));
  Register(options, library, kRegister);
}

void RegisterCustomOpsLibrary_V2(OrtSessionOptions& options, const Path& path) {
  Register(options, OpenChecked(path.text), kRegister);
}

void RegisterCustomOpsUsingFunction(OrtSessionOptions& options, Text name) {
  Register(options, /*library=*/nullptr, std::string(name));
}

std::vector<CustomOperator> LoadOperatorLibrary(const std::string& path) {
  void* library = nullptr;
  try {
    library = OpenChecked(AbsolutePath(path));
  } catch (const std::exception&) {
    return LoadPlugin(path);  // It says why.
  }
  if (FindSymbol(library, "OrtlitePluginOperators") != nullptr || FindSymbol(library, kRegister) == nullptr) {
    return LoadPlugin(path);
  }
  OrtSessionOptions options;
  Register(options, library, kRegister);
  return OperatorsOf(options, {});
}

}  // namespace ortlite::onnxruntime
