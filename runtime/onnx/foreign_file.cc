#include "runtime/onnx/foreign_file.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/error.h"

namespace ortlite {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view verdict;
};

constexpr std::array kSignatures = {
    Signature{0, "PK\x03\x04",
              "a zip archive, as PyTorch checkpoints are. Export a checkpoint with torch.onnx.export; unpack any other "
              "archive"},
    Signature{0, "\x80\x02", "a Python pickle, as older PyTorch checkpoints are. Export it with torch.onnx.export"},
    Signature{0, "\x80\x03", "a Python pickle. Export the model that it holds to ONNX"},
    Signature{0, "\x80\x04", "a Python pickle. Export the model that it holds to ONNX"},
    Signature{0, "\x80\x05", "a Python pickle. Export the model that it holds to ONNX"},
    Signature{0, "\x1f\x8b", "compressed with gzip. Unpack it first"},
    Signature{257, "ustar", "a tar archive. Unpack it first"},
    Signature{0, "\x89HDF", "an HDF5 file, as Keras writes. Convert it with tf2onnx"},
    Signature{0, "\x93NUMPY", "a NumPy array. It may be one of the model's inputs"},
    Signature{0, "GGUF", "a GGUF file. Get an ONNX export of the model"},
    Signature{4, "TFL3", "a TensorFlow Lite model. Convert it with tf2onnx"},
    Signature{4, "ORTM", "in onnxruntime's own .ort format. Use the .onnx file that it was made from"},
    Signature{8, "{\"", "a safetensors file, which holds weights but no graph. Export the model to ONNX"},
    Signature{0, "ir_version:", "in protobuf's text format. Save it in the binary one with onnx.save"},
    Signature{0, "{\"", "JSON text. The graph is in a file that ends in .onnx"},
    Signature{0, "{\n", "JSON text. The graph is in a file that ends in .onnx"},
};

std::string Head(const InputFile& file) {
  std::string head(std::min<int64_t>(file.size(), 512), '\0');
  file.Read(0, static_cast<int64_t>(head.size()), head.data());
  return head;
}

}  // namespace

void RefuseFailedDownload(const InputFile& file) {
  std::string head = Head(file);
  for (char& letter : head) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  if (head.starts_with("version https://git-lfs")) {
    Invalid("{} is a Git LFS pointer, not the file that it stands for. Fetch that with `git lfs pull`",
            Quoted(file.path()));
  }
  head.erase(0, head.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
  if (head.starts_with("<!doctype html") || head.starts_with("<html")) {
    Invalid("{} is an HTML page. Download the raw file, not the page that shows it", Quoted(file.path()));
  }
}

void RefuseForeignModel(const InputFile& file) {
  if (file.size() == 0) Invalid("{} is empty. Its download or export did not finish", Quoted(file.path()));
  RefuseFailedDownload(file);
  const std::string head = Head(file);
  for (const Signature& signature : kSignatures) {
    if (signature.offset < head.size() &&
        std::string_view(head).substr(signature.offset).starts_with(signature.bytes)) {
      Invalid("{} is not an ONNX model: it is {}", Quoted(file.path()), signature.verdict);
    }
  }
}

bool BlamesFile(std::string_view message) {
  for (const char* sign : {"not an ONNX model", "is truncated", "Git LFS pointer", "is an HTML page", "is empty. "}) {
    if (message.find(sign) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace ortlite
