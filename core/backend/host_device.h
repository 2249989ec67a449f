#pragma once

// For an inline function that CUDA kernels call too. Its header must be C++17.
#ifdef __CUDACC__
#define ORTLITE_HOST_DEVICE __host__ __device__
#else
#define ORTLITE_HOST_DEVICE
#endif
