// What only Windows has: its kinds of paths, its masks of processors, and two mathematical libraries.
#include "core/system/platform.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "core/system/files.h"
#include "core/system/windows_text.h"
#include "ortlite/session.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/model_file_fixture.h"

// Last, since ONNX's schema uses the name of one of its macros.
#include <windows.h>

namespace ortlite::testing {
namespace {

// y = Identity(weight), whose one byte is in an external file.
class WindowsPaths : public ModelFileFixture {
 protected:
  WindowsPaths() : ModelFileFixture(/*opset=*/21) {
    graph().clear_input();
    AddNode(graph(), "Identity", {"weight"}, "y");
    proto::TensorProto& weight = *graph().add_initializer();
    weight.set_name("weight");
    weight.set_data_type(proto::TensorProto::UINT8);
    weight.set_data_location(proto::TensorProto::EXTERNAL);
    weight.add_external_data()->set_key("location");
  }

  // std::filesystem cannot remove long paths.
  void TearDown() override {
    for (; !made_.empty(); made_.pop_back()) {
      const std::wstring path = SystemPath(made_.back());
      EXPECT_TRUE(DeleteFileW(path.c_str()) != 0 || RemoveDirectoryW(path.c_str()) != 0) << made_.back();
    }
    ModelFileFixture::TearDown();
  }

  std::string MakeFolder(const std::string& path) {
    EXPECT_NE(CreateDirectoryW(SystemPath(path).c_str(), nullptr), 0) << path;
    return made_.emplace_back(path);
  }

  std::string MakeFile(const std::string& path, const std::string& bytes) {
    OutputFile file(path);
    file.Write(std::as_bytes(std::span(bytes)));
    file.Finish();
    return made_.emplace_back(path);
  }

  std::string MakeModel(const std::string& folder, const std::string& location) {
    graph().mutable_initializer(0)->mutable_external_data(0)->set_value(location);
    return MakeFile(folder + "\\" + std::to_string(made_.size()) + ".onnx", model_.SerializeAsString());
  }

  static char Run(const Model& model) {
    return static_cast<char>(Session(model).Run({})[0].tensor().values<uint8_t>()[0]);
  }

 private:
  std::vector<std::string> made_;
};

TEST_F(WindowsPaths, MayBeLongAndInAnyScript) {
  std::string folder = folder_;
  while (Wide(folder).size() < 2 * MAX_PATH) {
    folder = MakeFolder(folder + "/модель 模型 😀" + std::string(20, 'x'));
    MakeFile(MakeFolder(folder + "/βάρη") + "/data", "w");
    for (const char* location : {"βάρη/data", "βάρη\\data", "./βάρη/../βάρη/DATA"}) {
      const std::string path = MakeModel(folder, location);
      EXPECT_EQ(Run(Model::Load(path)), 'w');
      EXPECT_EQ(Run(Model::Load(R"(\\?\)" + AbsolutePath(path), {.mmap = true})), 'w');
    }
  }
}

TEST_F(WindowsPaths, OfExternalDataStayInTheModelsFolder) {
  const std::string outside = AbsolutePath(MakeFile(folder_ + "/outside", "o"));
  const std::string folder = MakeFolder(folder_ + "/model");
  MakeFile(folder + "/data", "w");
  for (const std::string& location : std::vector<std::string>{
           R"(..\outside)", R"(a\..\..\outside)", R"(a/..\../outside)", outside.substr(2), R"(\\.\NUL)", "//./NUL"}) {
    ExpectThrows([&] { Model::Load(MakeModel(folder, location)); }, "the external data location");
  }
  for (const std::string& location :
       std::vector<std::string>{outside, R"(\\?\)" + outside, "C:outside", "a/../C:outside", R"(.. \outside)", "data.",
                                "data ", "data::$DATA", "NUL", "a/nul", "dat?", "\xff"}) {
    ExpectThrows([&] { Model::Load(MakeModel(folder, location)); }, "is not a file name");
  }
}

TEST_F(WindowsPaths, OfBuffersHaveSlashes) {
  MakeModel(folder_, "./a/data");
  const std::string bytes = model_.SerializeAsString(), data = "w";
  EXPECT_EQ(Run(Model::FromBytes(std::as_bytes(std::span(bytes)), {}, {{{"a/data", std::as_bytes(std::span(data))}}})),
            'w');
}

TEST_F(WindowsPaths, ThatNameNoFileAreRefused) {
  ExpectThrows([] { Model::Load("NUL"); }, "not a regular file", ErrorKind::kIo);
  ExpectThrows([&] { Model::Load(folder_); }, "a folder", ErrorKind::kIo);
  ExpectThrows([] { Model::Load(""); }, "cannot open", ErrorKind::kIo);
  ExpectThrows([] { Model::Load("caf\xe9.onnx"); }, "not valid UTF-8");
}

// No file is opened here.
TEST(WindowsText, LongPathsGetTheirPrefix) {
  const std::string name(MAX_PATH - 10, 'x');
  EXPECT_EQ(Utf8(SystemPath("C:/a/../b")), R"(C:\b)");
  EXPECT_EQ(Utf8(SystemPath("C:/a/../" + name)), R"(\\?\C:\)" + name);
  EXPECT_EQ(Utf8(SystemPath("//host/share/" + name)), R"(\\?\UNC\host\share\)" + name);
  EXPECT_EQ(AbsolutePath("//host/share/" + name), R"(\\host\share\)" + name);
}

TEST(WindowsProcessors, AreThoseOfTheMask) {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  ASSERT_NE(GetProcessAffinityMask(GetCurrentProcess(), &own, &all), 0);
  EXPECT_EQ(AvailableCores(), std::popcount(own));
  ASSERT_NE(SetProcessAffinityMask(GetCurrentProcess(), std::bit_floor(own)), 0);
  EXPECT_EQ(AvailableCores(), 1);
  EXPECT_EQ(DefaultThreadCount(), 1);
  SetProcessAffinityMask(GetCurrentProcess(), own);
}

// The x87 takes pi to have 66 bits.
TEST(WindowsMath, ReducesLargeAnglesExactly) {
  const volatile double angle = 1e22;
  EXPECT_NEAR(std::sin(angle), -0.8522008497671888, 1e-15);
}

}  // namespace
}  // namespace ortlite::testing
