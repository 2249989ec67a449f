// WebP, TIFF and JPEG 2000, each by its library.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#include <fmt/format.h>
#include <openjpeg.h>
#include <tiffio.h>
#include <webp/decode.h>

#include "ops/extras/codecs/decoders.h"

namespace ortlite {
namespace {

// A file in memory, and the first complaint about it.
struct Source {
  static Source& From(void* opaque) { return *static_cast<Source*>(opaque); }

  size_t Read(void* destination, size_t wanted) {
    if (position >= file.size()) return 0;
    const size_t count = std::min<size_t>(wanted, file.size() - position);
    std::memcpy(destination, &file[position], count);
    position += count;
    return count;
  }

  void Complain(std::string_view message) {
    if (complaint.empty()) complaint = message.substr(0, message.find('\n'));
  }

  void Require(bool good) const {
    if (!good) throw PictureError(complaint.empty() ? "it is damaged" : complaint);
  }

  EncodedPicture file;
  uint64_t position = 0;
  std::string complaint;
};

template <typename Object, typename Release>
std::unique_ptr<Object, Release> Own(Object* object, Release release) {
  return {object, release};
}

uint64_t SeekTiff(void* opaque, uint64_t offset, int whence) {
  Source& source = Source::From(opaque);
  if (whence != SEEK_SET) offset += whence == SEEK_CUR ? source.position : source.file.size();
  return source.position = offset;
}

TIFF* OpenTiff(Source& source) {
  const auto read = [](void* opaque, void* to, tmsize_t size) -> tmsize_t {
    return static_cast<tmsize_t>(Source::From(opaque).Read(to, size));
  };
  const auto write = [](void*, void*, tmsize_t) -> tmsize_t { return 0; };
  const auto close = [](void*) { return 0; };
  const auto size = [](void* opaque) -> toff_t { return Source::From(opaque).file.size(); };
#if TIFFLIB_VERSION >= 20221213
  const auto on_error = [](TIFF*, void* opaque, const char*, const char* format, va_list arguments) {
    std::array<char, 256> message = {};
    std::vsnprintf(message.data(), message.size(), format, arguments);
    Source::From(opaque).Complain(message.data());
    return 1;
  };
  const auto options = Own(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  source.Require(options != nullptr);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, &source);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  return TIFFClientOpenExt("image", "r", &source, read, write, SeekTiff, close, size, nullptr, nullptr, options.get());
#else
  // Before version 4.5 the handlers belong to the whole process, so complaints stay on standard error.
  return TIFFClientOpen("image", "r", &source, read, write, SeekTiff, close, size, nullptr, nullptr);
#endif
}

opj_stream_t* OpenJpeg2000Stream(Source& source) {
  opj_stream_t* stream = opj_stream_default_create(OPJ_TRUE);
  source.Require(stream != nullptr);
  opj_stream_set_user_data(stream, &source, nullptr);
  opj_stream_set_user_data_length(stream, source.file.size());
  opj_stream_set_read_function(stream, [](void* to, size_t size, void* opaque) {
    const size_t count = Source::From(opaque).Read(to, size);
    return count > 0 ? count : static_cast<size_t>(-1);
  });
  opj_stream_set_skip_function(stream, [](OPJ_OFF_T offset, void* opaque) {
    Source::From(opaque).position += offset;
    return offset;
  });
  opj_stream_set_seek_function(stream, [](OPJ_OFF_T offset, void* opaque) {
    Source::From(opaque).position = offset;
    return OPJ_TRUE;
  });
  return stream;
}

// Writes a component, which may be subsampled, to every kPixelBytes'th byte.
void CopyComponent(const opj_image_comp_t& component, int64_t height, int64_t width, uint8_t* to) {
  if (component.data == nullptr || component.w == 0 || component.h == 0 || component.prec == 0 || component.prec > 31) {
    throw PictureError("a component is empty or too precise");
  }
  const int64_t most = (int64_t{1} << component.prec) - 1;
  const int64_t shift = component.sgnd != 0 ? (most + 1) / 2 : 0;
  for (int64_t y = 0; y < height; ++y) {
    const int32_t* row = component.data + std::min<int64_t>(y / component.dy, component.h - 1) * component.w;
    for (int64_t x = 0; x < width; ++x, to += kPixelBytes) {
      const int64_t sample = row[std::min<int64_t>(x / component.dx, component.w - 1)] + shift;
      *to = ScaleToByte(std::clamp<int64_t>(sample, 0, most), most);
    }
  }
}

// ITU-R BT.601 at full range.
void YccToRgb(uint8_t* pixel) {
  const double luma = pixel[0] + 0.5;
  const double blue = pixel[1] - 128;
  const double red = pixel[2] - 128;
  pixel[0] = static_cast<uint8_t>(std::clamp(luma + 1.402 * red, 0.0, 255.0));
  pixel[1] = static_cast<uint8_t>(std::clamp(luma - 0.344136 * blue - 0.714136 * red, 0.0, 255.0));
  pixel[2] = static_cast<uint8_t>(std::clamp(luma + 1.772 * blue, 0.0, 255.0));
}

}  // namespace

void DecodeWebp(EncodedPicture file, AllocatePicture allocate) {
  const Source source = {file};
  WebPBitstreamFeatures features = {};
  source.Require(WebPGetFeatures(file.data(), file.size(), &features) == VP8_STATUS_OK);
  if (features.has_animation != 0) throw PictureError("animations are not supported");
  const int stride = features.width * kPixelBytes;
  uint8_t* pixels = AllocatePixels(allocate, features.height, features.width);
  const size_t size = static_cast<size_t>(features.height) * stride;
  source.Require(WebPDecodeRGBAInto(file.data(), file.size(), pixels, size, stride) != nullptr);
}

void DecodeTiff(EncodedPicture file, AllocatePicture allocate) {
  Source source = {file};
  const auto tiff = Own(OpenTiff(source), TIFFClose);
  source.Require(tiff != nullptr);
  uint32_t height = 0;
  uint32_t width = 0;
  TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  uint8_t* pixels = AllocatePixels(allocate, height, width);

  // libtiff multiplies the colours by alpha unless it takes that as done.
  uint16_t extra_count = 0;
  const uint16_t* extras = nullptr;
  if (TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extras) != 0 && extra_count == 1) {
    const uint16_t premultiplied = EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(tiff.get(), TIFFTAG_EXTRASAMPLES, 1, &premultiplied);
  }
  // On a little-endian machine, libtiff's words hold our order of bytes.
  auto* words = reinterpret_cast<uint32_t*>(pixels);
  source.Require(TIFFReadRGBAImageOriented(tiff.get(), width, height, words, ORIENTATION_TOPLEFT, /*stop=*/1) != 0);
}

void DecodeJpeg2000(EncodedPicture file, AllocatePicture allocate) {
  Source source = {file};
  const auto stream = Own(OpenJpeg2000Stream(source), opj_stream_destroy);
  const auto codec = Own(opj_create_decompress(file[0] == 0 ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K), opj_destroy_codec);
  source.Require(codec != nullptr);
  opj_set_error_handler(
      codec.get(), [](const char* text, void* opaque) { Source::From(opaque).Complain(text); }, &source);
  opj_dparameters_t parameters = {};
  opj_set_default_decoder_parameters(&parameters);
  opj_image_t* image = nullptr;
  const auto owner = Own(&image, [](opj_image_t** each) { opj_image_destroy(*each); });
  source.Require(opj_setup_decoder(codec.get(), &parameters) != 0 &&
                 opj_read_header(stream.get(), codec.get(), &image) != 0);
  const int64_t height = int64_t{image->y1} - image->y0;
  const int64_t width = int64_t{image->x1} - image->x0;
  // Grey or colour, and alpha. The decoder allocates each component in full.
  if (image->numcomps > 4) throw PictureError(fmt::format("it has {} components", image->numcomps));
  uint8_t* pixels = AllocatePixels(allocate, height, width);
  source.Require(opj_decode(codec.get(), stream.get(), image) != 0 &&
                 opj_end_decompress(codec.get(), stream.get()) != 0);
  if (image->color_space == OPJ_CLRSPC_CMYK || image->color_space == OPJ_CLRSPC_EYCC) {
    throw PictureError("the CMYK and e-YCC colour spaces are not supported");
  }
  const bool colour = image->numcomps >= 3;
  for (int i = 0; i < 3; ++i) CopyComponent(image->comps[colour ? i : 0], height, width, pixels + i);
  if (colour && (image->color_space == OPJ_CLRSPC_SYCC || image->comps[1].dx > image->comps[0].dx)) {
    for (int64_t i = 0; i < height * width; ++i) YccToRgb(pixels + i * kPixelBytes);
  }
}

}  // namespace ortlite
