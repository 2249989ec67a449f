// What the backend asks of the driver's own libraries, because the CUDA runtime cannot do it without side effects.
#pragma once

#include <cstdint>

#include "ortlite/device.h"

namespace ortlite::cuda {

// The calling thread's context, or null. The runtime must have started the driver.
void* CurrentContext();

// For what CurrentContext gave. It does not throw.
void SetCurrentContext(void* context);

// A CUstreamCaptureMode. In any other, a thread that allocates, frees or waits gets an error while the application
// captures a stream, even an unrelated one, and that capture fails too.
inline constexpr int kRelaxedCaptureMode = 2;

// Sets the calling thread's mode, and gives the earlier one. After CurrentContext, it does not throw.
int ExchangeCaptureMode(int mode);

// It needs no context, whereas the runtime's function may create one. The runtime must have started the driver.
MemoryPlace FindPlace(const void* address);

// Unique for the life of the process. The thread must have a context.
uint64_t StreamId(void* stream);

// True if the driver's management library shows that a GPU can be used, and false if it does not, for whatever reason.
// Unlike any call of the runtime this does not start CUDA, which would keep forked children from using it.
bool ManagementShowsUsableGpu();

}  // namespace ortlite::cuda
