#include "tools/formats/media_files.h"

#include <stdexcept>

#include "core/error.h"
#include "core/tensor/elements.h"
#include "tools/formats/content.h"
#include "tools/formats/file_system.h"
#include "tools/formats/npy.h"
#include "tools/media/media.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

const media::Functions& LoadModule() {
  try {
    return *reinterpret_cast<decltype(&OrtliteMedia)>(LoadFunction("ortlite_media.so", "OrtliteMedia"))();
  } catch (const Error& error) {
    Unsupported("pictures, sounds and .npz files need ortlite_media.so beside the program: {}", error.what());
  }
}

// Calls into the module, and names the file in what goes wrong there.
template <typename Call>
auto WithModule(std::string_view action, const std::string& path, const Call& call) {
  static const media::Functions& functions = LoadModule();
  try {
    return call(functions);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kIo) throw;
    Fail(error.kind(), "cannot {} {}: {}", action, Quoted(path), error.what());
  } catch (const std::runtime_error& error) {
    Invalid("cannot {} {}: {}", action, Quoted(path), Printable(error.what()));
  }
}

// EXIF is a TIFF file: a byte order, the place of the first directory, and there a count and entries of 12 bytes.
// Viewers show a picture whose EXIF is damaged as it is stored, so that is no error.
int OrientationOf(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  const auto number = [&](uint64_t offset, uint64_t bytes) {
    uint64_t value = 0;
    for (uint64_t byte = 0; byte < bytes && offset + bytes <= exif.size(); ++byte) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (exif.starts_with("MM") ? byte : bytes - 1 - byte)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t index = 0; index < number(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + 12 * index;
    if (number(entry, 2) == kOrientationTag) return static_cast<int>(number(entry + 8, 2));
  }
  return 1;
}

Tensor Upright(const Tensor& stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  Shape shape = stored.shape();
  Layout view = {0, DenseStrides(shape)};
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(view.strides[0], view.strides[1]);
  }
  const auto flip = [&](int axis) {
    view.offset += (shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  };
  if (orientation % 4 == 3 || orientation % 4 == 0) flip(0);
  if (orientation % 4 == 2 || orientation % 4 == 3) flip(1);
  Tensor upright = UninitializedTensor(stored.dtype(), shape);
  CopyStrided(shape, stored, view, upright, {0, DenseStrides(shape)});
  return upright;
}

PictureShape ShapeOf(const Tensor& picture) {
  return {picture.shape()[0], picture.shape()[1], static_cast<int>(picture.shape()[2]), BitWidth(picture.dtype())};
}

}  // namespace

Picture ReadPicture(const InputFile& file, bool keep_indices) {
  Tensor pixels;
  bool indexed = false;
  const std::string exif = WithModule("read the image", file.path(), [&](const media::Functions& functions) {
    return functions.decode_picture(ReadFile(file), keep_indices, [&](const PictureShape& shape) {
      const DType dtype = shape.bits == 16 ? DType::kUint16 : DType::kUint8;
      pixels = UninitializedTensor(dtype, {shape.height, shape.width, shape.channels});
      indexed = shape.indexed;
      return pixels.data();
    });
  });
  return {Upright(pixels, OrientationOf(exif)), indexed};
}

void WritePng(const Tensor& picture, StagedFile& file) {
  WithModule("write", file.path(), [&](const media::Functions& functions) {
    file.Write(functions.encode_png(picture.data(), ShapeOf(picture)));
  });
}

void WriteJpeg(const Tensor& picture, StagedFile& file) {
  WithModule("write", file.path(), [&](const media::Functions& functions) {
    file.Write(functions.encode_jpeg(picture.data(), ShapeOf(picture)));
  });
}

Sound ReadSound(const InputFile& file) {
  Sound sound;
  WithModule("read the sound", file.path(), [&](const media::Functions& functions) {
    functions.decode_sound(ReadFile(file), [&](const media::SoundShape& shape) {
      sound = {UninitializedTensor(DType::kFloat32, {shape.frames, shape.channels}), shape.rate};
      return sound.samples.values<float>().data();
    });
  });
  return sound;
}

void WriteWav(const Sound& sound, StagedFile& file) {
  const media::SoundShape shape = {sound.samples.shape()[0], static_cast<int>(sound.samples.shape()[1]), sound.rate};
  WithModule("write", file.path(), [&](const media::Functions& functions) {
    file.Write(functions.encode_wav(sound.samples.values<int16_t>().data(), shape));
  });
}

std::vector<std::string> NpzNames(const std::string& path) {
  std::vector<std::string> names;
  const auto list = [&](const media::Functions& functions) {
    return functions.open_archive(PathForLibraries(path))->Names();
  };
  for (const std::string& member : WithModule("read", path, list)) {
    if (member.ends_with("data.pkl")) {
      Invalid("{} is a PyTorch file. Load it, and save each input with numpy.save", Quoted(path));
    }
    if (member == "xl/workbook.xml" || member == "content.xml")
      Invalid("{} is a spreadsheet's own file. Save the sheet as CSV", Quoted(path));
    if (member.ends_with(kNpySuffix)) names.push_back(member.substr(0, member.size() - kNpySuffix.size()));
  }
  if (names.empty())
    Invalid("{} is a zip archive without arrays. Unpack it, or write it with numpy.savez", Quoted(path));
  return names;
}

Tensor ReadNpz(const std::string& path, const std::string& name, DType expected) {
  const std::string member = name + std::string(kNpySuffix);
  const std::string place = path + "/" + member;
  Tensor bytes;
  WithModule("read", place, [&](const media::Functions& functions) {
    functions.open_archive(PathForLibraries(path))->Read(member, [&](int64_t size) {
      bytes = UninitializedTensor(DType::kUint8, {size});
      return bytes.data();
    });
  });
  return ReadNpy(InputFile(place, std::as_bytes(bytes.values<uint8_t>())), expected);
}

void WriteNpz(const std::vector<std::pair<std::string, Tensor>>& arrays, StagedFile& file) {
  std::vector<EncodedNpy> encoded;
  encoded.reserve(arrays.size());
  std::vector<media::Member> members;
  for (const auto& [name, tensor] : arrays) {
    const EncodedNpy& npy = encoded.emplace_back(EncodeNpy(tensor));
    members.push_back({name + std::string(kNpySuffix), {npy.header, npy.data_bytes()}});
  }
  WithModule("write", file.path(), [&](const media::Functions& functions) {
    functions.write_archive(members, [&](std::string_view bytes) { file.Write(bytes); });
  });
}

}  // namespace ortlite::cli
