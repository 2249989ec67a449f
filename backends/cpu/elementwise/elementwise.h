// The element-wise kernel, for operators that come down to a program.
#pragma once

#include <memory>
#include <string>

#include "backends/cpu/cpu.h"
#include "ops/fused/typed_program.h"

namespace ortlite::cpu {

// The inputs broadcast to the one output, and all may have any strides. CompiledProgram::CanRun the program.
std::unique_ptr<Kernel> MakeProgramKernel(const Cpu& cpu, const TypedProgram& program, const Operands& operands,
                                          std::string name);

}  // namespace ortlite::cpu
