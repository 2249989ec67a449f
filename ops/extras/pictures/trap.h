#pragma once

#include <csetjmp>
#include <string>

#include "core/function_ref.h"
#include "ops/extras/pictures/pictures.h"

namespace ortlite {

// libpng and libjpeg leave a failed call by longjmp. This turns that into an exception.
class Trap {
 public:
  // `calls` may own nothing that has a destructor.
  void Run(FunctionRef<void()> calls) {
    if (setjmp(place_) != 0) throw PictureError(message_);
    calls();
  }

  [[noreturn]] void Spring(const char* message) {
    message_ = message;
    std::longjmp(place_, 1);
  }

 private:
  std::jmp_buf place_;
  std::string message_;
};

}  // namespace ortlite
