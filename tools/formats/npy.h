// NumPy's .npy files, versions 1 to 3.
#pragma once

#include <string>
#include <string_view>

#include "core/system/platform.h"
#include "ortlite/tensor.h"
#include "tools/formats/staged_file.h"

namespace ortlite::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Takes either byte order and either axis order. NumPy saves the bfloat16 and float8 arrays of ml_dtypes as untyped
// bytes; those are read as `expected` if it has their width.
Tensor ReadNpy(const InputFile& file, DType expected);

// `dtype` itself if the format has it, else the plainest type that holds all of its values.
DType NpyStorageType(DType dtype);

// Stores the tensor as its NpyStorageType. Strings are stored as text, or as bytes if one of them is not UTF-8.
struct EncodedNpy {
  std::string header;
  Tensor data;  // Its bytes follow the header.

  std::string_view data_bytes() const {
    return {static_cast<const char*>(data.data()), static_cast<size_t>(data.byte_size())};
  }
};
EncodedNpy EncodeNpy(const Tensor& tensor);
void WriteNpy(const Tensor& tensor, StagedFile& file);

}  // namespace ortlite::cli
