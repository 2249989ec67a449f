// The one function that the CUDA module exports.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "core/backend/backend.h"
#include "ortlite/model.h"

namespace ortlite {

// The backend of a device that the application may be using too.
class SharedDeviceBackend : public Backend {
 public:
  // Waits for all work that has been queued on the cards that hold these addresses, on any stream.
  virtual void WaitForWorkOn(std::span<const void* const> addresses) const = 0;

  // Whether the address lies on the card that its kernels run on.
  virtual bool Holds(const void* address) const = 0;
};

struct CudaModule {
  // Whether there is a GPU that it has kernels for. Asking creates no context.
  bool (*finds_gpu)();

  // Throws if no GPU can be used.
  std::shared_ptr<const SharedDeviceBackend> (*make_backend)(Precision precision,
                                                             FunctionRef<void(std::string_view)> warn);
};

extern "C" [[gnu::visibility("default")]] const CudaModule* OrtliteCudaModule();

}  // namespace ortlite
