// Preloaded into a process, this hides AVX-512, AMX and VNNI from the CPUID instruction, so that every runtime chooses
// its kernels for plain AVX2. Linux makes the instruction fault, and the handler answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <csignal>
#include <cstdint>
#include <cstdio>

namespace {

constexpr uint16_t kCpuidOpcode = 0xa20f;
constexpr unsigned kFeatureLeaf = 7;

// What to clear in EAX, EBX, ECX and EDX, for the first two subleaves.
constexpr std::array<std::array<unsigned, 4>, 2> kHiddenBits = {
    {{0, 0xdc230000, 0x00005842, 0x03c0010c}, {0x00a00030, 0, 0, 0xffffffff}}};

bool AllowCpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0; }

void AnswerCpuid(int /*signal*/, siginfo_t* fault, void* context) {
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (fault->si_code != SI_KERNEL || *std::bit_cast<const uint16_t*>(registers[REG_RIP]) != kCpuidOpcode) {
    static_cast<void>(std::signal(SIGSEGV, SIG_DFL));  // A real fault, which now happens again.
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  std::array<unsigned, 4> answer{};
  AllowCpuid(true);
  __cpuid_count(leaf, subleaf, answer[0], answer[1], answer[2], answer[3]);
  AllowCpuid(false);
  const bool hides = leaf == kFeatureLeaf && subleaf < kHiddenBits.size();
  constexpr std::array kPlaces = {REG_RAX, REG_RBX, REG_RCX, REG_RDX};
  for (size_t index = 0; index < answer.size(); ++index) {
    registers[kPlaces[index]] = answer[index] & ~(hides ? kHiddenBits[subleaf][index] : 0);
  }
  registers[REG_RIP] += sizeof(kCpuidOpcode);
}

[[gnu::constructor]] void Start() {
  struct sigaction action = {};
  action.sa_sigaction = AnswerCpuid;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && AllowCpuid(false)) return;
  std::perror("VNNI cannot be hidden, which needs the flag cpuid_fault in /proc/cpuinfo");
  _exit(1);
}

}  // namespace
