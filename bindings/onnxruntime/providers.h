// The two providers that ortlite has.
#pragma once

namespace ortlite::onnxruntime {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";
inline constexpr const char* kCudaProvider = "CUDAExecutionProvider";

// Whether its module loads, and finds a card.
bool HasCuda();

}  // namespace ortlite::onnxruntime
