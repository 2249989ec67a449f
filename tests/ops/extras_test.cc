#ifdef ORTLITE_HAS_EXTRAS

#include "ops/extras/extras.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

// Each holds the pixels of Picture(), as Pillow writes them. The PNG and the TIFF also have an alpha channel.
const std::vector<std::string_view> kLosslessFiles = {
    // BMP
    "424d4e0000000000000036000000280000000300000002000000010018000000000018000000c40e0000c40e00000000000000000000"
    "0302013264c80909090000000000ff00ff00ff0000000000",
    // PNG
    "89504e470d0a1a0a0000000d49484452000000030000000208060000009d74661a0000002249444154789c63f8cfc0c0c9f09fa18181"
    "e1ff7f06462666861329468c9c9c9c9c005e5d060fa810b02b0000000049454e44ae426082",
    // TIFF
    "49492a00080000000b000001040001000000030000000101040001000000020000000201030004000000920000000301030001000000"
    "0100000006010300010000000200000011010400010000009a0000001501030001000000040000001601040001000000020000001701"
    "040001000000180000001c0103000100000001000000520103000100000002000000000000000800080008000800ff00000900ff0080"
    "0000ffff01020300c864320109090909",
    // WebP
    "5249464648000000574542505650384c3c0000002f024000002fa0a06d14e85e10897f1dd82093b629bdeadfd0a44d41db364c3f97f1"
    "07b8f90ff01fe241da36b703856c23c0a9dd43706a17d1ff182f",
    // JPEG 2000
    "0000000c6a5020200d0a870a00000014667479706a703220000000006a7032200000002d6a7032680000001669686472000000020000"
    "00030003070700000000000f636f6c7201000000000010000000cd6a703263ff4fff51002f0000000000030000000200000000000000"
    "00000000030000000200000000000000000003070101070101070101ff52000c00000001000104040001ff5c00074040484850ff6400"
    "25000143726561746564206279204f70656e4a5045472076657273696f6e20322e352e34ff90000a0000000000520001ff93cfb40c0b"
    "f452c7d40609223fdf801807193fc3ea029f801cfcc080047f0a7dc902d3cfc00e3ed038fc008002ff7f09222f0587c3ea029f80247e"
    "0040059f0bb7c9bf030fffd9",
    // PNM
    "50360a3320320a3235350aff000000ff000000ff010203c86432090909",
};

// 3 by 2 pixels of the grey 90.
constexpr std::string_view kJpegFile =
    "ffd8ffe000104a46494600010100000100010000ffdb0043000101010101010101010101010101010101010101010101010101010101"
    "0101010101010101010101010101010101010101010101010101010101010101010101ffdb0043010101010101010101010101010101"
    "0101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101ffc00011"
    "080002000303012200021101031101ffc4001500010100000000000000000000000000000009ffc40014100100000000000000000000"
    "000000000000ffc40014010100000000000000000000000000000000ffc40014110100000000000000000000000000000000ffda000c"
    "03010002110311003f0099e003ffd9";

Tensor Picture() {
  return Numbers(DType::kUint8, {2, 3, 3}, {255, 0, 0, 0, 255, 0, 0, 0, 255, 1, 2, 3, 200, 100, 50, 9, 9, 9});
}

std::string FromHex(std::string_view hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2)
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(i, 2)), nullptr, 16));
  return bytes;
}

OpCase Decode(const std::string& file) {
  RegisterExtras();
  const std::vector<uint8_t> bytes(file.begin(), file.end());
  return OpCase("ImageDecoder").Input(Tensor::From<uint8_t>({std::ssize(bytes)}, bytes));
}

OpCase DecodeGrey(const std::string& file) { return Decode(file).Attr("pixel_format", "Grayscale"); }

TEST(ImageDecoder, ReadsEveryFormat) {
  for (const std::string_view hex : kLosslessFiles) {
    SCOPED_TRACE(hex);
    Decode(FromHex(hex)).Expect(Picture());
  }
  DecodeGrey(FromHex(kJpegFile)).Expect<uint8_t>({2, 3, 1}, {90, 90, 90, 90, 90, 90});
}

TEST(ImageDecoder, ReadsTheKindsOfPng) {
  // Each has 2 by 1 pixels. The greys 200 and 65535 of 16 bits: the first is rounded, not cut to its high byte.
  const std::string deep = FromHex(
      "89504e470d0a1a0a0000000d494844520000000200000001100000000081d9fc150000000d49444154789c636038f1ff3f00055a02c7"
      "73f53d540000000049454e44ae426082");
  DecodeGrey(deep).Expect<uint8_t>({1, 2, 1}, {1, 255});
  const std::string grey_and_alpha = FromHex(
      "89504e470d0a1a0a0000000d49484452000000020000000108040000005e2bb7010000000d49444154789c63e46208680000015200dc"
      "7d22c0ed0000000049454e44ae426082");
  Decode(grey_and_alpha).Expect<uint8_t>({1, 2, 3}, {10, 10, 10, 90, 90, 90});
  const std::string palette = FromHex(
      "89504e470d0a1a0a0000000d4948445200000002000000010103000000ceecedc900000006504c5445010203c8643250b4ae3f000000"
      "0a49444154789c636800000082008177cd72b60000000049454e44ae426082");
  Decode(palette).Attr("pixel_format", "BGR").Expect<uint8_t>({1, 2, 3}, {50, 100, 200, 3, 2, 1});
  Decode(palette.substr(0, 40)).ExpectError("cannot decode the PNG image: it is truncated");
}

TEST(ImageDecoder, ReadsTheKindsOfPnm) {
  DecodeGrey("P1 # a comment\n3 1\n011").Expect<uint8_t>({1, 3, 1}, {255, 0, 0});
  DecodeGrey("P2 3 1 5 0 1 5").Expect<uint8_t>({1, 3, 1}, {0, 51, 255});
  Decode("P3 1 1 255 1 2 3").Attr("pixel_format", "BGR").Expect<uint8_t>({1, 1, 3}, {3, 2, 1});
  DecodeGrey("P4 2 2\n\x80\x40").Expect<uint8_t>({2, 2, 1}, {0, 255, 255, 0});
  DecodeGrey("P5 1 1 65535\n\x80\x80").Expect<uint8_t>({1, 1, 1}, {128});
  Decode("P2 1 1 5 6").ExpectError("the sample 6 exceeds");
  Decode("P5 99999 99999 255\n").ExpectError("99999 by 99999");
}

TEST(ImageDecoder, ReadsRunsOfAPalette) {
  // A BMP of 3 by 2 pixels at 4 bits with the greys 16 and 32. From the bottom: a run of 1 0 1, then the literal 0 0 1.
  const std::string header = FromHex(
      "424d00000000000000003e000000"
      "2800000003000000020000000100040002000000000000000000000000000000020000000000000010101000"
      "20202000");
  DecodeGrey(header + FromHex("03100000000300100001")).Expect<uint8_t>({2, 3, 1}, {16, 16, 32, 32, 16, 32});
  Decode(header + FromHex("0370")).ExpectError("no colour 7");
}

TEST(ImageDecoder, SurvivesDamage) {
  std::vector<std::string_view> files = kLosslessFiles;
  files.push_back(kJpegFile);
  for (const std::string_view hex : files) {
    SCOPED_TRACE(hex);
    const std::string file = FromHex(hex);
    Decode(file.substr(0, file.size() * 2 / 3)).ExpectError("cannot decode");
    for (size_t at = 0; at < file.size(); ++at) {
      std::string damaged = file;
      damaged[at] ^= 0x41;
      try {
        EXPECT_EQ(Decode(damaged).Run()[0].tensor().rank(), 3);
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::kIo) << error.what();
      }
    }
  }
  Decode("").ExpectError("the 0 bytes are not");
}

TEST(RegexFullMatch, MatchesWholeStrings) {
  RegisterExtras();
  const Tensor texts = Tensor::From<std::string>({3}, {"aéc", "aécd", ""});
  OpCase("RegexFullMatch").Attr("pattern", "a.c").Input(texts).Expect<bool>({true, false, false});
  OpCase("RegexFullMatch").Attr("pattern", "(a").Input(texts).ExpectError("not valid RE2 syntax");
}

}  // namespace
}  // namespace ortlite::testing

#endif  // ORTLITE_HAS_EXTRAS
