#include "core/unicode.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace ortlite {
namespace {

TEST(Unicode, ConvertsCharactersOfEveryLength) {
  EXPECT_TRUE(FromUtf8("aé€😀") == U"aé€😀");
  EXPECT_EQ(ToUtf8(U"aé€😀"), "aé€😀");
  EXPECT_EQ(ToUtf8(u"aé€😀"), "aé€😀");
}

TEST(Unicode, RefusesWhatIsInvalid) {
  // A lone continuation, a cut character, an overlong slash, a surrogate, and U+110000.
  for (std::string_view text : {"\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    SCOPED_TRACE(Printable(text));
    const size_t size = text.size();
    EXPECT_FALSE(IsUtf8(text));
    EXPECT_FALSE(FromUtf8(text).has_value());
    EXPECT_FALSE(TakeCodePoint(text).has_value());
    EXPECT_EQ(text.size(), size);
  }
  EXPECT_EQ(ToUtf8(std::u32string(1, 0x110000)), std::nullopt);
  EXPECT_EQ(ToUtf8(std::u16string(1, 0xd800)), std::nullopt);
}

TEST(Printable, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(Printable("aé€😀"), "aé€😀");
  EXPECT_EQ(Printable("\x1b[2J\x7f\xc2\x9b"), R"(\x1b[2J\x7f\xc2\x9b)");
  EXPECT_EQ(Printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");  // It turns the text after it around.
  EXPECT_EQ(Printable("é\xffé\xe2\x82"), R"(é\xffé\xe2\x82)");
}

}  // namespace
}  // namespace ortlite
