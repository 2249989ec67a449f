#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/error.h"
#include "core/system/files.h"
#include "core/system/windows_text.h"
#include "tools/formats/file_system.h"
#include "tools/support/handle_windows.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/signals.h"
#include "tools/support/text.h"

// mingw's start-up code would expand patterns among the arguments, and so lose which input each belongs to.
extern "C" {
int _dowildcard = 0;
}

namespace ortlite::cli {
namespace {

HANDLE HandleOf(std::FILE* stream) { return GetStdHandle(stream == stderr ? STD_ERROR_HANDLE : STD_OUTPUT_HANDLE); }

// The console outlives the command, so it gets its earlier mode back. Both streams may have the same one.
std::atomic<DWORD> earlier_mode = 0;
std::atomic<HANDLE> changed_console = nullptr;

void RestoreConsole() {
  if (const HANDLE console = changed_console.exchange(nullptr)) SetConsoleMode(console, earlier_mode);
}

HANDLE signal_event = nullptr;

BOOL WINAPI OnConsoleEvent(DWORD event) {
  SetEvent(signal_event);
  // After the other events, the process ends as soon as this returns, which must not be before it has cleaned up.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

// So that the C library of the other program reads the same word. Backslashes escape only before a quotation mark.
std::string QuotedWord(const std::string& word) {
  std::string quoted = "\"";
  size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') quoted.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    quoted += letter;
  }
  return quoted.append(backslashes, '\\') + '"';
}

// Windows itself would look in the current folder first, where a stranger's download may lie.
std::optional<std::string> FindProgram(const std::string& name) {
  const std::string file = Lowercase(name).ends_with(".exe") ? name : name + ".exe";
  if (name.find_first_of("/\\:") != std::string::npos) return Exists(file) ? std::optional(file) : std::nullopt;
  const wchar_t* list = _wgetenv(L"PATH");
  for (std::string folder : Split(Utf8(list != nullptr ? list : L""), ";")) {
    std::erase(folder, '"');
    std::string path = (ToPath(folder) / ToPath(file)).string();
    if (!folder.empty() && Exists(path)) return path;
  }
  return std::nullopt;
}

Handle OpenForChild(const std::wstring& name, DWORD access, DWORD disposition) {
  SECURITY_ATTRIBUTES inherited = {sizeof inherited, nullptr, TRUE};
  return Handle(CreateFileW(name.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, &inherited,
                            disposition, 0, nullptr));
}

// What is in it ends when it is closed, with the processes that it has started: a virtual environment's Python is two.
Handle MakeJob() {
  Handle job(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  return job;
}

}  // namespace

void PrepareStreams() {
  // The same bytes as on Linux, without a carriage return before each line feed.
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
  std::atexit(RestoreConsole);
}

std::vector<std::string> ExpandAsShell(const std::string& word) {
  std::vector<std::string> paths;
  if (word.find_first_of("*?") != std::string::npos) paths = Glob(word);
  return paths.empty() ? std::vector{word} : paths;
}

// _isatty says yes to NUL too.
bool IsTerminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(HandleOf(stream), &mode);
}

bool EnableColours(std::FILE* stream) {
  DWORD mode = 0;
  if (!GetConsoleMode(HandleOf(stream), &mode)) return false;
  if ((mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0) return true;
  if (!SetConsoleMode(HandleOf(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING)) return false;
  earlier_mode = mode;
  changed_console = HandleOf(stream);
  return true;
}

// A console would read bytes by its code page. fmt::print, too, gives it UTF-16.
bool WriteText(std::string_view text, std::FILE* stream) {
  if (!IsTerminal(stream))
    return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
  const std::wstring wide = Wide(text);
  for (DWORD done = 0, count = 0; done < wide.size(); done += count) {
    if (!WriteConsoleW(HandleOf(stream), wide.data() + done, wide.size() - done, &count, nullptr)) return false;
  }
  return true;
}

void HoldSignals() {
  signal_event = CreateEventW(nullptr, TRUE, FALSE, nullptr);
  if (signal_event != nullptr) SetConsoleCtrlHandler(OnConsoleEvent, TRUE);
}

void ReleaseSignals() { SetConsoleCtrlHandler(OnConsoleEvent, FALSE); }

int AwaitSignal(std::chrono::nanoseconds patience) {
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
  const DWORD wait = std::min<int64_t>(milliseconds, INFINITE - 1);
  if (signal_event != nullptr) return WaitForSingleObject(signal_event, wait) == WAIT_OBJECT_0 ? 1 : 0;
  Sleep(wait);
  return 0;
}

void EndProcess(std::string_view last_words, int signal) {
  DWORD written = 0;
  WriteFile(HandleOf(stderr), last_words.data(), last_words.size(), &written, nullptr);
  RestoreConsole();
  // By this status cmd.exe knows to ask whether a batch file should stop too.
  TerminateProcess(GetCurrentProcess(), signal != 0 ? STATUS_CONTROL_C_EXIT : 1);
  std::abort();
}

std::vector<std::string> PythonNames() { return {"python3", "python", "py"}; }

std::optional<int> RunProgram(const std::vector<std::string>& words, const std::string& log) {
  // What cmd.exe gives for an unknown name, and so does the python.exe of Windows that only advertises the Store.
  constexpr DWORD kNoSuchProgram = 9009;
  constexpr DWORD kPollMilliseconds = 50;

  const std::optional<std::string> program = FindProgram(words[0]);
  if (!program) return std::nullopt;
  const std::wstring path = Wide(AbsolutePath(*program));
  std::wstring line = L'"' + path + L'"';
  for (size_t index = 1; index < words.size(); ++index) line += L' ' + Wide(QuotedWord(words[index]));

  const Handle input = OpenForChild(L"NUL", GENERIC_READ, OPEN_EXISTING);
  const Handle output = OpenForChild(SystemPath(log), GENERIC_WRITE, CREATE_ALWAYS);
  STARTUPINFOW start = {.cb = sizeof start,
                        .dwFlags = STARTF_USESTDHANDLES,
                        .hStdInput = input.get(),
                        .hStdOutput = output.get(),
                        .hStdError = output.get()};
  PROCESS_INFORMATION child = {};
  if (!output || !CreateProcessW(path.c_str(), line.data(), nullptr, nullptr, TRUE, CREATE_SUSPENDED, nullptr, nullptr,
                                 &start, &child)) {
    const std::string reason = ErrorText(GetLastError());
    Fail(ErrorKind::kIo, "cannot start {}: {}", Quoted(words[0]), reason);
  }
  const Handle process(child.hProcess);
  const Handle job = MakeJob();
  AssignProcessToJobObject(job.get(), process.get());
  ResumeThread(Handle(child.hThread).get());
  while (WaitForSingleObject(process.get(), kPollMilliseconds) == WAIT_TIMEOUT) {
    if (!IsInterrupted()) continue;
    TerminateJobObject(job.get(), 1);
    TerminateProcess(process.get(), 1);  // In case it could not join the job.
  }
  CheckInterruption();
  DWORD status = 0;
  GetExitCodeProcess(process.get(), &status);
  return status == kNoSuchProgram ? std::nullopt : std::optional(static_cast<int>(status));
}

}  // namespace ortlite::cli
