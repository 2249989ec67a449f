// Makes a program use the emulated backend that it is linked with, instead of loading the CUDA module.
#include "runtime/devices.h"

namespace ortlite {
namespace {

[[gnu::constructor]] void LinkBackend() { UseLinkedCudaModule(OrtliteCudaModule()); }

}  // namespace
}  // namespace ortlite
