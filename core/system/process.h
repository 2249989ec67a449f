// This process, and the shared libraries in it.
#pragma once

#include <cstdint>
#include <string>

namespace ortlite {

class InputFile;

int64_t ProcessId();
int64_t ThreadId();

// Throws unless it is a shared library of this system. Linux's loader dies of SIGBUS on one that was cut short.
void CheckIsWholeLibrary(const InputFile& file);

// The system's own handle, which a client may close. A bare name is sought where the system looks for libraries.
// Throws the loader's reason.
void* OpenLibrary(const std::string& path);

// Null if there is none. Without a library, it is sought in all of the process.
void* FindSymbol(void* library, const char* symbol);

}  // namespace ortlite
