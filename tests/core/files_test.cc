#include "core/system/files.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "core/system/platform.h"
#include "tests/harness/expect_fails.h"

namespace ortlite::testing {
namespace {

class Files : public ::testing::Test {
 protected:
  Files() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  static void Write(OutputFile& file, const std::string& text) { file.Write(std::as_bytes(std::span(text))); }

  static std::string ContentOf(const InputFile& file) {
    std::string text(file.size(), '\0');
    file.Read(0, file.size(), text.data());
    return text;
  }

  void Replace(const std::string& path, const std::string& text) const {
    OutputFile draft(folder_ + "/draft");
    Write(draft, text);
    draft.FinishAs(path);
  }

  std::string folder_ = ::testing::TempDir() + "/ortlite-XXXXXX";
};

TEST_F(Files, AppearOnlyIfFinished) {
  const std::string path = folder_ + "/модель 模型 😀";
  for (const bool finish : {false, true}) {
    {
      OutputFile file(path);
      Write(file, "one\n");
      Write(file, "two");
      if (finish) file.Finish();
    }
    EXPECT_EQ(KindOfFile(path), finish ? FileKind::kRegular : FileKind::kMissing);
  }
  ExpectThrows([&] { const OutputFile again(path); }, "File exists", ErrorKind::kIo);
  EXPECT_EQ(ContentOf(InputFile(path)), "one\ntwo");
  EXPECT_EQ(KindOfFile(folder_), FileKind::kOther);
}

TEST_F(Files, AReplacedOneHasAnotherVersion) {
  const std::string path = folder_ + "/file";
  Replace(path, "old");
  const FileVersion before = InputFile(path).opened_version();
  Replace(path, "new");
  const InputFile file(path);
  EXPECT_EQ(ContentOf(file), "new");
  EXPECT_NE(file.opened_version(), before);
  EXPECT_EQ(file.CurrentVersion(), file.opened_version());
  EXPECT_EQ(KindOfFile(folder_ + "/draft"), FileKind::kMissing);
}

TEST_F(Files, OneThatIsOpenCanBeMovedAndRemoved) {
  Replace(folder_ + "/file", "old");
  const InputFile file(folder_ + "/file");
  std::filesystem::rename(folder_ + "/file", folder_ + "/moved");
  Replace(folder_ + "/file", "new");
  EXPECT_TRUE(std::filesystem::remove(folder_ + "/moved"));
  EXPECT_EQ(ContentOf(file), "old");
  char byte = 0;
  ExpectThrows([&] { file.Read(3, 1, &byte); }, "ends at byte 3", ErrorKind::kIo);
}

TEST_F(Files, HaveOneRealPath) {
  std::filesystem::create_directory(folder_ + "/inner");
  EXPECT_EQ(RealPath(folder_ + "/inner/./.."), RealPath(folder_));
  ExpectThrows([&] { RealPath(folder_ + "/absent"); }, "No such file", ErrorKind::kIo);
}

}  // namespace
}  // namespace ortlite::testing
