// Memory, processors and libraries on Windows.
#include <malloc.h>
#include <windows.h>
// It needs the one above.
#include <psapi.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <vector>

#include "core/error.h"
#include "core/function_ref.h"
#include "core/system/allocator.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "core/system/process.h"
#include "core/system/topology.h"
#include "core/system/windows_text.h"
#include "core/tensor/shape.h"

extern "C" BOOLEAN NTAPI RtlDllShutdownInProgress();  // Documented, but in no header.

namespace ortlite {
namespace {

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

// For each core, socket or cache of the machine. The records differ in size.
void ForEachRecord(LOGICAL_PROCESSOR_RELATIONSHIP kind, FunctionRef<void(const ProcessorRecord&)> visit) {
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  std::vector<ProcessorRecord> buffer(bytes / sizeof(ProcessorRecord) + 2);
  if (GetLogicalProcessorInformationEx(kind, buffer.data(), &bytes) == 0) return;
  for (DWORD at = 0; at < bytes;) {
    const auto& record = *reinterpret_cast<const ProcessorRecord*>(reinterpret_cast<const char*>(buffer.data()) + at);
    visit(record);
    at += record.Size;
  }
}

// Windows counts processors in groups of up to 64. A process has a mask within one group, or else whole groups.
class AllowedProcessors {
 public:
  AllowedProcessors() {
    std::array<USHORT, 64> groups{};
    auto count = static_cast<USHORT>(groups.size());
    if (GetProcessGroupAffinity(GetCurrentProcess(), &count, groups.data()) == 0) count = 1;
    DWORD_PTR own = 0;
    DWORD_PTR all = 0;
    const bool has_mask = count == 1 && GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0 && own != 0;
    for (const USHORT group : std::span(groups).first(count)) masks_[group] = has_mask ? own : ~KAFFINITY{0};
  }

  int CountIn(const GROUP_AFFINITY& processors) const {
    const auto found = masks_.find(processors.Group);
    return found == masks_.end() ? 0 : std::popcount(found->second & processors.Mask);
  }

 private:
  std::map<WORD, KAFFINITY> masks_;
};

// The cores that have an allowed processor.
std::vector<Core> AllowedCores() {
  struct SocketPart {
    GROUP_AFFINITY processors;
    int socket;
  };
  std::vector<SocketPart> parts;
  int sockets = 0;
  ForEachRecord(RelationProcessorPackage, [&](const ProcessorRecord& record) {
    for (const GROUP_AFFINITY& processors : std::span(&record.Processor.GroupMask[0], record.Processor.GroupCount)) {
      parts.push_back({processors, sockets});
    }
    ++sockets;
  });
  const AllowedProcessors allowed;
  std::vector<Core> cores;
  ForEachRecord(RelationProcessorCore, [&](const ProcessorRecord& record) {
    const GROUP_AFFINITY& own = record.Processor.GroupMask[0];
    if (allowed.CountIn(own) == 0) return;
    const auto part = std::ranges::find_if(parts, [&](const SocketPart& candidate) {
      return candidate.processors.Group == own.Group && (candidate.processors.Mask & own.Mask) != 0;
    });
    // The efficiency class follows the flags, where mingw's header has a reserved byte. It only ranks the cores, so
    // each class is taken to be twice as fast as the one below: of three, the slowest is then left out.
    const int rank = std::min<int>(reinterpret_cast<const BYTE*>(&record.Processor)[1], 16);
    cores.push_back({part != parts.end() ? std::to_string(part->socket) : "", int64_t{2} << rank});
  });
  return cores;
}

// Of the job that the process belongs to, as a container's do. All zeros if there is none.
template <typename Limits>
Limits JobLimits(JOBOBJECTINFOCLASS kind) {
  Limits limits{};
  return QueryInformationJobObject(nullptr, kind, &limits, sizeof(limits), nullptr) != 0 ? limits : Limits{};
}

PROCESS_MEMORY_COUNTERS MemoryCounters() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return counters;
}

// With its last backslash, or empty if unknown.
std::string FolderOfThisCode() {
  constexpr DWORD kByAddress = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  constexpr DWORD kLongestPath = 32767;
  HMODULE module = nullptr;
  if (GetModuleHandleExW(kByAddress, reinterpret_cast<LPCWSTR>(&FolderOfThisCode), &module) == 0) return "";
  std::wstring name(kLongestPath, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), kLongestPath));
  const std::string path = KindOfFile(Utf8(name)) == FileKind::kRegular ? RealPath(Utf8(name)) : Utf8(name);
  return path.substr(0, path.rfind('\\') + 1);
}

}  // namespace

void* AllocateAligned(int64_t bytes) { return _aligned_malloc(std::max<int64_t>(bytes, 1), kAlignment); }

void FreeAligned(void* memory) { _aligned_free(memory); }

// Large pages need a privilege that users do not have, and cannot be paged out.
void* MapPages(int64_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void UnmapPages(void* memory, int64_t /*bytes*/) { VirtualFree(memory, 0, MEM_RELEASE); }

// PrefetchVirtualMemory only reads pages that lie on a disk.
void PopulatePages(void* /*memory*/, int64_t /*bytes*/) {}

void TrimHeap() { _heapmin(); }

int64_t AvailableMemoryBytes() {
  static const int64_t bytes = [] {
    MEMORYSTATUSEX status{.dwLength = sizeof(status)};
    uint64_t least = GlobalMemoryStatusEx(&status) != 0 ? status.ullTotalPhys : INT64_MAX;
    const auto job = JobLimits<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
    const DWORD limited = job.BasicLimitInformation.LimitFlags;
    if ((limited & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0) least = std::min<uint64_t>(least, job.JobMemoryLimit);
    if ((limited & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0) least = std::min<uint64_t>(least, job.ProcessMemoryLimit);
    return static_cast<int64_t>(least);
  }();
  return bytes;
}

int AvailableCores() {
  const AllowedProcessors allowed;
  int64_t count = 0;
  ForEachRecord(RelationProcessorCore,
                [&](const ProcessorRecord& record) { count += allowed.CountIn(record.Processor.GroupMask[0]); });
  constexpr DWORD kCapped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  constexpr int64_t kWholeMachine = 10000;
  const auto job = JobLimits<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation);
  if ((job.ControlFlags & kCapped) == kCapped) {
    count =
        std::min(count, CeilDiv(int64_t{job.CpuRate} * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), kWholeMachine));
  }
  return static_cast<int>(std::max<int64_t>(count, 1));
}

int DefaultThreadCount() { return std::min(AvailableCores(), CountUsefulCores(AllowedCores())); }

int64_t ResidentBytes() { return static_cast<int64_t>(MemoryCounters().WorkingSetSize); }

int64_t PeakResidentBytes() { return static_cast<int64_t>(MemoryCounters().PeakWorkingSetSize); }

// Windows has no fork. But it ends all other threads before it destroys the static objects of DLLs, which may hold
// sessions, and that leaves the process just as a forked child finds itself.
int64_t ForkDepth() { return RtlDllShutdownInProgress() != 0 ? 1 : 0; }

void CallAroundForks(void (* /*before*/)(), void (* /*after*/)()) {}

int64_t ProcessId() { return GetCurrentProcessId(); }

int64_t ThreadId() { return GetCurrentThreadId(); }

void* OpenLibrary(const std::string& path) {
  // The DLLs that one needs may lie beside it.
  const bool has_folder = ToPath(path).has_parent_path();
  const std::wstring name = has_folder ? SystemPath(path) : Wide(path);
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // Or a broken file opens a dialog.
  HMODULE library = LoadLibraryExW(name.c_str(), nullptr, has_folder ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  const DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (library != nullptr) return library;
  if (error == ERROR_MOD_NOT_FOUND) Invalid("{}, or a DLL that it needs, was not found", Quoted(path));
  Invalid("{}: {}", Quoted(path), ErrorText(error));
}

void* FindSymbol(void* library, const char* symbol) {
  if (library != nullptr) return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), symbol));
  std::vector<HMODULE> modules;
  DWORD bytes = 0;
  do {
    modules.resize(bytes / sizeof(HMODULE) + 1);
    const auto room = static_cast<DWORD>(modules.size() * sizeof(HMODULE));
    if (K32EnumProcessModules(GetCurrentProcess(), modules.data(), room, &bytes) == 0) return nullptr;
  } while (bytes / sizeof(HMODULE) > modules.size());
  for (HMODULE module : std::span(modules).first(bytes / sizeof(HMODULE))) {
    if (const FARPROC function = GetProcAddress(module, symbol)) return reinterpret_cast<void*>(function);
  }
  return nullptr;
}

// A bare name is a module of ours, as Linux spells it. It is sought only beside this code, since the system would also
// look in the current folder.
void* LoadFunction(const std::string& file, const char* symbol) {
  std::filesystem::path name = ToPath(file);
  const std::string path = name.has_parent_path() ? file : FolderOfThisCode() + name.replace_extension(".dll").string();
  void* function = nullptr;
  try {
    function = FindSymbol(OpenLibrary(path), symbol);
  } catch (const Error& error) {
    Unsupported("{}", error.what());
  }
  if (function == nullptr) Unsupported("{} does not export {}", Quoted(path), symbol);
  return function;
}

CacheSizes ProcessorCaches() {
  static const CacheSizes sizes = [] {
    CacheSizes found;
    // Plans depend on the caches, so the stored ones are made for fixed sizes.
    if (const char* fixed = std::getenv("ORTLITE_TEST_FIXED_CACHES"); fixed == nullptr || *fixed == '\0') {
      // The first processor is of the fastest kind.
      ForEachRecord(RelationCache, [&](const ProcessorRecord& record) {
        const CACHE_RELATIONSHIP& cache = record.Cache;
        if (cache.Type == CacheInstruction || cache.GroupMask.Group != 0 || (cache.GroupMask.Mask & 1) == 0) return;
        if (cache.Level == 1) found.level1 = cache.CacheSize;
        if (cache.Level == 2) found.level2 = cache.CacheSize;
      });
    }
    return CacheSizes{found.level1 > 0 ? found.level1 : 32 << 10, found.level2 > 0 ? found.level2 : 512 << 10};
  }();
  return sizes;
}

}  // namespace ortlite
