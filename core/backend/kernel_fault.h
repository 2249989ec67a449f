#pragma once

#include <string>

#include "ortlite/error.h"

namespace ortlite {

class Kernel;

// Bad data that a kernel met on a device. It comes to light at a later step, so it tells which kernel that was.
class KernelFault : public Error {
 public:
  KernelFault(const Kernel* kernel, const std::string& message)
      : Error(ErrorKind::kInvalid, message), kernel_(kernel) {}

  const Kernel* kernel() const { return kernel_; }

 private:
  const Kernel* kernel_;
};

}  // namespace ortlite
