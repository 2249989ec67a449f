#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "ops/extras/pictures/pictures.h"
#include "ops/extras/pictures/trap.h"

namespace ortlite {
namespace {

// zlib's default of 6 takes several times as long on a photograph, and saves a few percent.
constexpr int kCompressionLevel = 3;

[[noreturn]] void OnError(png_structp png, const char* message) {
  static_cast<Trap*>(png_get_error_ptr(png))->Spring(message);
}

void OnWarning(png_structp, const char*) {}

struct Handles {
  explicit Handles(bool reading) : reading(reading) {
    png =
        (reading ? png_create_read_struct : png_create_write_struct)(PNG_LIBPNG_VER_STRING, &trap, OnError, OnWarning);
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() { reading ? png_destroy_read_struct(&png, &info, nullptr) : png_destroy_write_struct(&png, &info); }

  bool reading;
  Trap trap;
  png_structp png = nullptr;
  png_infop info = nullptr;
};

void Consume(png_structp png, png_bytep to, size_t bytes) {
  auto& rest = *static_cast<EncodedPicture*>(png_get_io_ptr(png));
  if (rest.size() < bytes) png_error(png, "it is truncated");
  std::copy_n(rest.begin(), bytes, to);
  rest = rest.subspan(bytes);
}

void Append(png_structp png, png_bytep from, size_t bytes) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(from), bytes);
}

}  // namespace

std::string DecodePng(EncodedPicture file, bool keep_indices, AllocatePicture allocate) {
  Handles handles(/*reading=*/true);
  png_structp png = handles.png;
  png_infop info = handles.info;
  handles.trap.Run([&] {
    png_set_read_fn(png, &file, Consume);
    png_read_info(png, info);
    const bool indexed = keep_indices && png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    if (indexed) {
      png_set_packing(png);  // A byte for each index, at any depth.
    } else {
      png_set_expand(png);  // Palettes, depths below 8 bits and transparent colours.
    }
    if (std::endian::native == std::endian::little) png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const PictureShape shape = {png_get_image_height(png, info), png_get_image_width(png, info),
                                png_get_channels(png, info), png_get_bit_depth(png, info), indexed};
    auto* pixels = static_cast<png_bytep>(allocate(shape));
    for (int64_t row = 0; row < passes * shape.height; ++row) {
      png_read_row(png, pixels + row % shape.height * png_get_rowbytes(png, info), nullptr);
    }
    png_read_end(png, info);
  });
  png_uint_32 bytes = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &bytes, &exif) == 0) return {};
  return {reinterpret_cast<const char*>(exif), bytes};
}

std::string EncodePng(const void* pixels, const PictureShape& shape) {
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                       PNG_COLOR_TYPE_RGB_ALPHA};
  std::string file;
  Handles handles(/*reading=*/false);
  png_structp png = handles.png;
  handles.trap.Run([&] {
    png_set_write_fn(png, &file, Append, [](png_structp) {});
    png_set_compression_level(png, kCompressionLevel);
    png_set_IHDR(png, handles.info, shape.width, shape.height, shape.bits, kColourTypes.at(shape.channels - 1),
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, handles.info);
    if (std::endian::native == std::endian::little) png_set_swap(png);
    const int64_t row_bytes = shape.width * shape.channels * shape.bits / 8;
    for (int64_t row = 0; row < shape.height; ++row)
      png_write_row(png, static_cast<png_const_bytep>(pixels) + row * row_bytes);
    png_write_end(png, nullptr);
  });
  return file;
}

}  // namespace ortlite
