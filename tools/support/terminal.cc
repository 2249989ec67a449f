#include "tools/support/terminal.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

#include "core/error.h"
#include "tools/support/process.h"

namespace ortlite::cli {
namespace {

// A terminal that can move its cursor.
bool IsScreen(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return IsTerminal(stream) && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string Styled(std::string_view text, std::string_view style, std::FILE* stream) {
  const char* refusal = std::getenv("NO_COLOR");
  if (!IsScreen(stream) || (refusal != nullptr && *refusal != '\0') || !EnableColours(stream)) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", style, text);
}

struct Console {
  // The bar is wiped with spaces, so that NO_COLOR leaves no escape sequence at all.
  void ShowBar(std::string text) {
    WriteText(fmt::format("\r{:{}}\r{}", "", bar.size(), text), stderr);
    bar = std::move(text);
  }

  bool Write(std::string_view text, std::FILE* stream) {
    const std::string kept = bar;
    if (!kept.empty()) ShowBar({});
    const bool written = WriteText(text, stream);
    if (!kept.empty()) ShowBar(kept);
    return written;
  }

  std::mutex mutex;
  std::string bar;
  std::set<std::string, std::less<>> said;
};

// Never destroyed, since an interruption may come while the process exits.
Console& TheConsole() {
  static Console& console = *new Console;
  return console;
}

void Say(std::string_view kind, std::string_view style, std::string_view text, bool once) {
  Console& console = TheConsole();
  const std::lock_guard lock(console.mutex);
  if (once && !console.said.emplace(text).second) return;
  console.Write(fmt::format("{} {}\n", Styled(kind, style, stderr), text), stderr);
}

thread_local std::vector<HeldNotes::Remark>* held_remarks = nullptr;

bool IsHeld(void (*say)(std::string_view), std::string_view text) {
  if (held_remarks != nullptr) held_remarks->push_back({say, std::string(text)});
  return held_remarks != nullptr;
}

std::string DurationText(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

void Note(std::string_view text) {
  if (!IsHeld(Note, text)) Say("note:", "1;36", text, true);
}

void Warn(std::string_view text) {
  if (!IsHeld(Warn, text)) Say("warning:", "1;33", text, true);
}

void PrintError(std::string_view text) { Say("error:", "1;31", text, false); }

void HeldNotes::Hold(FunctionRef<void()> work) {
  struct Restorer {
    ~Restorer() { held_remarks = outer; }
    std::vector<Remark>* outer;
  };
  const Restorer restorer{std::exchange(held_remarks, &remarks_)};
  work();
}

void HeldNotes::Say() const {
  for (const Remark& remark : remarks_) remark.say(remark.text);
}

void PrintResult(std::string_view text) {
  const std::lock_guard lock(TheConsole().mutex);
  if (!TheConsole().Write(text, stdout)) Fail(ErrorKind::kIo, "cannot write to standard output");
}

std::string Heading(std::string_view text) { return Styled(text, "1", stdout); }

Progress::Progress(int64_t total, std::string unit) : total_(total), unit_(std::move(unit)) {
  const std::lock_guard lock(TheConsole().mutex);
  shown_ = total > 1 && TheConsole().bar.empty() && IsScreen(stderr);
  if (shown_) Draw();
}

Progress::~Progress() {
  const std::lock_guard lock(TheConsole().mutex);
  if (shown_) TheConsole().ShowBar({});
}

void Progress::Advance() {
  const std::lock_guard lock(TheConsole().mutex);
  ++done_;
  if (shown_) Draw();
}

void Progress::Draw() const {
  constexpr int64_t kWidth = 20;
  std::string text =
      fmt::format("[{:.<{}}] {}/{} {}", std::string(kWidth * done_ / total_, '#'), kWidth, done_, total_, unit_);
  if (done_ > 0) {
    const double left = watch_.seconds() * static_cast<double>(total_ - done_) / static_cast<double>(done_);
    text += fmt::format(", {} left", DurationText(left));
  }
  TheConsole().ShowBar(std::move(text));
}

}  // namespace ortlite::cli
