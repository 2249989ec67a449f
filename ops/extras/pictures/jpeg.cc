#include <array>
#include <cstdio>  // jpeglib.h needs it first.
#include <string_view>
#include <vector>

#include <jpeglib.h>

// It depends on the configuration that jpeglib.h brings.
#include <jerror.h>

#include "ops/extras/pictures/pictures.h"
#include "ops/extras/pictures/trap.h"

namespace ortlite {
namespace {

constexpr int kQuality = 95;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);

[[noreturn]] void OnError(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> text = {};
  codec->err->format_message(codec, text.data());
  static_cast<Trap*>(codec->client_data)
      ->Spring(codec->err->msg_code == JWRN_JPEG_EOF ? "it is truncated" : text.data());
}

// A warning that is not listed here means that libjpeg would invent pixels.
void OnMessage(j_common_ptr codec, int level) {
  for (const int harmless : {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL}) {
    if (codec->err->msg_code == harmless) return;
  }
  if (level < 0) OnError(codec);
}

template <typename State>
struct Codec {
  Codec() {
    state.err = jpeg_std_error(&errors);
    state.client_data = &trap;
    errors.error_exit = OnError;
    errors.emit_message = OnMessage;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  State state = {};
  jpeg_error_mgr errors = {};
  Trap trap;
};

// Compresses into a string that doubles whenever it is full.
struct Destination : jpeg_destination_mgr {
  static boolean Grow(j_compress_ptr encoder) {
    auto& self = *static_cast<Destination*>(encoder->dest);
    const size_t used = self.file.size();
    self.file.resize(2 * used + 4096);
    self.next_output_byte = reinterpret_cast<JOCTET*>(&self.file[used]);
    self.free_in_buffer = self.file.size() - used;
    return TRUE;
  }

  Destination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr encoder) { Grow(encoder); };
    empty_output_buffer = Grow;
    term_destination = [](j_compress_ptr) {};
  }

  std::string file;
};

}  // namespace

std::string DecodeJpeg(EncodedPicture file, AllocatePicture allocate) {
  Codec<jpeg_decompress_struct> codec;
  jpeg_decompress_struct& decoder = codec.state;
  std::vector<JSAMPLE> inks;
  codec.trap.Run([&] {
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, file.data(), file.size());
    jpeg_save_markers(&decoder, kExifMarker, 0xffff);
    jpeg_read_header(&decoder, TRUE);
    if (decoder.out_color_space == JCS_UNKNOWN) codec.trap.Spring("its colour space is unknown");
    const PictureShape shape = {decoder.image_height, decoder.image_width,
                                decoder.out_color_space == JCS_GRAYSCALE ? 1 : 3};
    auto* row = static_cast<JSAMPLE*>(allocate(shape));
    if (decoder.out_color_space == JCS_CMYK) inks.resize(shape.width * 4);
    jpeg_start_decompress(&decoder);
    for (int64_t line = 0; line < shape.height; ++line, row += shape.width * shape.channels) {
      JSAMPROW target = inks.empty() ? row : inks.data();
      jpeg_read_scanlines(&decoder, &target, 1);
      // Each ink is stored as what it leaves of the light.
      for (int64_t at = 0; !inks.empty() && at < shape.width * 3; ++at) {
        row[at] = static_cast<JSAMPLE>((inks[at / 3 * 4 + at % 3] * inks[at / 3 * 4 + 3] + 127) / 255);
      }
    }
  });
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifPrefix)) return std::string(data.substr(kExifPrefix.size()));
  }
  return {};
}

std::string EncodeJpeg(const void* pixels, const PictureShape& shape) {
  Destination destination;
  Codec<jpeg_compress_struct> codec;
  jpeg_compress_struct& encoder = codec.state;
  codec.trap.Run([&] {
    jpeg_create_compress(&encoder);
    encoder.dest = &destination;
    encoder.image_height = shape.height;
    encoder.image_width = shape.width;
    encoder.input_components = shape.channels;
    encoder.in_color_space = shape.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, kQuality, TRUE);
    encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;  // Colour at full resolution.
    jpeg_start_compress(&encoder, TRUE);
    for (int64_t line = 0; line < shape.height; ++line) {
      JSAMPROW row = static_cast<JSAMPROW>(const_cast<void*>(pixels)) + line * shape.width * shape.channels;
      jpeg_write_scanlines(&encoder, &row, 1);
    }
    jpeg_finish_compress(&encoder);
  });
  destination.file.resize(destination.file.size() - destination.free_in_buffer);
  return std::move(destination.file);
}

}  // namespace ortlite
