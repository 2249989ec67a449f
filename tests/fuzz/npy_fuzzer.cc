// Reads a .npy file, or every array of a .npz file. What is read must also survive being written and read again.
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "ortlite/error.h"
#include "tests/fuzz/clock.h"
#include "tests/fuzz/dice.h"
#include "tools/formats/media_files.h"
#include "tools/formats/npy.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace ortlite::fuzz {
namespace {

void Require(bool good, const char* finding) {
  if (good) return;
  std::fprintf(stderr, "finding: %s\n", finding);
  std::abort();
}

Tensor Read(std::string_view file, DType expected) {
  return cli::ReadNpy(InputFile("array", std::as_bytes(std::span(file))), expected);
}

void WriteAndReadBack(const Tensor& tensor) {
  if (cli::NpyStorageType(tensor.dtype()) != tensor.dtype()) return;
  const cli::EncodedNpy encoded = cli::EncodeNpy(tensor);
  Require(Identical(Read(encoded.header + std::string(encoded.data_bytes()), tensor.dtype()), tensor),
          "an array changes when it is written and read");
}

// Archives are opened by their path.
std::string InMemoryFile(std::string_view content) {
  static const int descriptor = memfd_create("archive", 0);
  Require(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, content.data(), content.size(), 0) == std::ssize(content),
          "the fuzzer cannot write its file");
  return "/proc/self/fd/" + std::to_string(descriptor);
}

void Test(std::string_view file) {
  RestartHangTimer();
  const auto account = std::make_shared<MemoryAccount>();
  account->limit = 2 << 20;
  const MemoryScope scope(account);
  constexpr std::array kExpected = {DType::kUndefined, DType::kBfloat16, DType::kFloat8E5M2, DType::kInt4};
  const DType expected = kExpected[file.size() % kExpected.size()];
  try {
    if (!file.starts_with("PK")) return WriteAndReadBack(Read(file, expected));
    const std::string path = InMemoryFile(file);
    for (const std::string& name : cli::NpzNames(path)) WriteAndReadBack(cli::ReadNpz(path, name, expected));
  } catch (const Error& error) {
    Require(std::strlen(error.what()) > 0, "an error has no message");
  }
}

std::string LittleEndian(uint64_t value, int bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes)};
}

// A header of well-formed parts, which changes of single bytes seldom make.
std::string WithNewHeader(std::string_view data, Dice& dice) {
  constexpr std::array kTypes = {"b1", "i1", "i2", "i8", "u4", "f2", "f4", "f8", "c8", "c16", "V1", "V2", "f1", "O"};
  constexpr std::string_view kOrders = "<>|=";
  const auto number = [&] { return std::to_string(dice.OneIn(5) ? dice.Integer(0) : dice.Below(4)); };
  std::string text = std::string("{'descr': '") + dice.Among(kOrders);
  text += dice.OneIn(3) ? (dice.OneIn(2) ? "U" : "S") + number() : dice.Among(kTypes);
  text += dice.OneIn(2) ? "', 'fortran_order': True, 'shape': (" : "', 'fortran_order': False, 'shape': (";
  for (int axes = dice.Below(dice.OneIn(10) ? 80 : 4); axes > 0; --axes) text += number() + ", ";
  text += ")}\n";
  const int version = 1 + dice.Below(3);
  return std::string(cli::kNpyMagic) + LittleEndian(version, 2) + LittleEndian(text.size(), version == 1 ? 2 : 4) +
         text + std::string(data);
}

// An archive of one stored member with a right checksum, so that the member is read.
std::string Zipped(std::string_view member) {
  const uint64_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(member.data()), member.size());
  const std::string name = "x.npy";
  const std::string fields = LittleEndian(20, 8) + LittleEndian(0, 2) + LittleEndian(checksum, 4) +
                             LittleEndian(member.size(), 4) + LittleEndian(member.size(), 4) +
                             LittleEndian(name.size(), 4);
  const std::string local = "PK\3\4" + fields + name + std::string(member);
  const std::string central = "PK\1\2" + LittleEndian(20, 2) + fields + std::string(14, '\0') + name;
  return local + central + "PK\5\6" + LittleEndian(0, 4) + LittleEndian(0x10001, 4) + LittleEndian(central.size(), 4) +
         LittleEndian(local.size(), 4) + LittleEndian(0, 2);
}

}  // namespace
}  // namespace ortlite::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ortlite::fuzz::Test({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  ortlite::fuzz::ExitWhenTimeIsUp();
  ortlite::fuzz::Dice dice(seed);
  if (!dice.OneIn(5)) return LLVMFuzzerMutate(data, size, most);
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const std::string made = dice.OneIn(3) ? ortlite::fuzz::Zipped(file)
                                         : ortlite::fuzz::WithNewHeader(file.substr(file.find('\n') + 1), dice);
  if (made.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::memcpy(data, made.data(), made.size());
  return made.size();
}
