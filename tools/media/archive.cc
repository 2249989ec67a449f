#include <zip.h>

#include <array>
#include <new>
#include <stdexcept>

#include "tools/media/media.h"

namespace ortlite::media {
namespace {

using Zip = std::unique_ptr<zip_t, void (*)(zip_t*)>;
using Source = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

void Require(bool good, const Zip& zip) {
  if (!good) throw std::runtime_error(zip_strerror(zip.get()));
}

class ZipArchive final : public Archive {
 public:
  explicit ZipArchive(const std::string& path) {
    int code = 0;
    zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (zip_ == nullptr) throw std::runtime_error("the zip archive is truncated or damaged");
  }

  std::vector<std::string> Names() const override {
    std::vector<std::string> names;
    for (zip_int64_t index = 0; index < zip_get_num_entries(zip_.get(), 0); ++index) {
      const char* name = zip_get_name(zip_.get(), index, 0);
      Require(name != nullptr, zip_);
      names.emplace_back(name);
    }
    return names;
  }

  void Read(const std::string& name, FunctionRef<void*(int64_t)> allocate) const override {
    zip_stat_t status;
    Require(zip_stat(zip_.get(), name.c_str(), 0, &status) == 0, zip_);
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(zip_.get(), status.index, 0),
                                                                 zip_fclose);
    Require(file != nullptr, zip_);
    const auto size = static_cast<int64_t>(status.size);
    auto* bytes = static_cast<char*>(allocate(size));
    int64_t done = 0;
    for (int64_t count = 1; done < size && count > 0; done += count)
      count = zip_fread(file.get(), bytes + done, size - done);
    // The checksum is tested by the read that finds the end.
    char beyond = 0;
    if (done != size || zip_fread(file.get(), &beyond, 1) != 0) throw std::runtime_error("its data is damaged");
  }

 private:
  Zip zip_{nullptr, zip_discard};
};

void Add(const Zip& zip, const Member& member) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view piece : member.pieces) {
    if (!piece.empty())
      fragments.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data())), piece.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(zip.get(), fragments.data(), fragments.size(), 0);
  Require(source != nullptr, zip);
  const zip_int64_t index = zip_file_add(zip.get(), member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  Require(index >= 0 && zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) == 0, zip);
}

}  // namespace

std::unique_ptr<Archive> OpenArchive(const std::string& path) { return std::make_unique<ZipArchive>(path); }

void WriteArchive(std::span<const Member> members, FunctionRef<void(std::string_view)> write) {
  // libzip writes no archive without members, so that one is spelled out: an end record of 22 bytes.
  if (members.empty()) return write("PK\x05\x06" + std::string(18, '\0'));
  const Source buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Zip zip(buffer != nullptr ? zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr) : nullptr, zip_discard);
  if (zip == nullptr) throw std::bad_alloc();
  zip_source_keep(buffer.get());
  for (const Member& member : members) Add(zip, member);
  Require(zip_close(zip.get()) == 0, zip);
  static_cast<void>(zip.release());

  std::array<char, 1 << 16> block;
  zip_int64_t count = zip_source_open(buffer.get());
  while (count >= 0 && (count = zip_source_read(buffer.get(), block.data(), block.size())) > 0) {
    write({block.data(), static_cast<size_t>(count)});
  }
  if (count < 0) throw std::runtime_error(zip_error_strerror(zip_source_error(buffer.get())));
}

}  // namespace ortlite::media
