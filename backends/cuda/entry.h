// The one function that the CUDA module exports.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "core/backend/backend.h"
#include "ortlite/device.h"
#include "ortlite/model.h"

namespace ortlite {

// The backend of a device that the application may be using too.
class SharedDeviceBackend : public Backend {
 public:
  virtual int device_id() const = 0;
  virtual MemoryPlace PlaceOf(const void* address) const = 0;

  // No other stream of the process ever has this number, whereas CUDA gives handles out again. Throws if a run
  // cannot join the stream, since it is being captured.
  virtual uint64_t IdOf(void* stream) const = 0;
};

// What the functions of ortlite/device.h ask of CUDA.
class Gpus {
 public:
  virtual ~Gpus() = default;

  virtual int Current() const = 0;
  virtual MemoryPlace PlaceOf(const void* address) const = 0;
  virtual std::shared_ptr<void> Allocate(int64_t bytes, int device, bool pinned) const = 0;
  virtual std::shared_ptr<void> NewStream(int device) const = 0;

  // Only queues it, wherever the two lie.
  virtual void Copy(const void* from, int64_t bytes, void* to, void* stream, int device) const = 0;

  virtual void Order(void* earlier, void* later, int device) const = 0;
  virtual void Wait(int device, std::optional<void*> stream) const = 0;
};

// Those of ModelOptions.
struct GpuOptions {
  Precision precision = Precision::kAuto;
  std::optional<int> device_id;
  int64_t memory_limit = 0;
};

struct CudaModule {
  // Whether there is a GPU that it has kernels for. Asking creates no context.
  bool (*finds_gpu)();

  // Throws if no GPU can be used.
  std::shared_ptr<const SharedDeviceBackend> (*make_backend)(const GpuOptions& options,
                                                             FunctionRef<void(std::string_view)> warn);

  // Throws if there is no driver or GPU.
  const Gpus& (*gpus)();
};

extern "C" [[gnu::visibility("default")]] const CudaModule* OrtliteCudaModule();

}  // namespace ortlite
