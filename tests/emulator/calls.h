// What the emulated calls of the runtime share.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>

#include "tests/emulator/grid.h"
#include "tests/emulator/memory.h"

namespace ortlite::emulator {

struct Runtime {
  std::mutex mutex;
  DeviceMemory memory;
  std::map<const char*, size_t> pinned;
  double microseconds = 0;
};

// It is kept for the destructors of statics.
Runtime& runtime();

int CurrentCard();

// Runs the body of a call with the runtime to itself and with a context, and notes its error.
cudaError_t Call(const std::function<cudaError_t()>& body);

// The same for a call that allocates, frees or waits. During a capture, only a thread in the relaxed mode may make it.
cudaError_t UnsafeCall(const std::function<cudaError_t()>& body);

// cuThreadExchangeStreamCaptureMode.
int ExchangeCaptureMode(int* mode);

// cuStreamGetId.
int GetStreamId(cudaStream_t stream, unsigned long long* id);

// The rest is for such a body. Work is done as late as CUDA allows, unless Settings::streams_run_ahead.
cudaError_t AddWork(cudaStream_t stream, std::function<void()> work);
int CardOf(cudaStream_t stream);
void FinishAllWork();

// The most that a block may have, and what a multiprocessor has.
int SharedBytesLimit();
int MultiprocessorSharedBytes();

// Checks a launch, and gives what it will do.
cudaError_t PrepareLaunch(const cudaKernelNodeParams& parameters, std::function<void()>& work);

}  // namespace ortlite::emulator
