#include <cstdio>
#include <exception>

#include "core/error.h"
#include "tools/commands.h"
#include "tools/text.h"

#ifdef ORTLITE_HAS_EXTRAS
#include "ops/extras/extras.h"
#endif

int main(int argc, char** argv) {
  try {
#ifdef ORTLITE_HAS_EXTRAS
    ortlite::RegisterExtras();
#endif
    const int status = ortlite::cli::Dispatch(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      ortlite::Fail(ortlite::ErrorKind::kIo, "cannot write to standard output");
    }
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", ortlite::cli::MessageOf(error).c_str());
    return ortlite::cli::kExitBadData;
  }
}
