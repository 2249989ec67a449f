// Runs a kernel: one block at a time, its threads as fibers.
#pragma once

#include "tests/emulator/cuda_emulation.h"

namespace ortlite::emulator {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxSharedBytes = 227 << 10;  // Of any card.

void RunGrid(const Grid& grid);

// Null on the host.
const char* RunningKernel();

// Waits for the other 31 lanes. Then `instruction` runs once, on the `operands` of each.
using WarpInstruction = void (*)(void* const* lanes);
void MeetWarp(WarpInstruction instruction, void* operands);

// Faults unless these bytes are in the block's shared memory, and aligned to their size.
void CheckShared(const void* address, int bytes, const char* instruction);

}  // namespace ortlite::emulator
