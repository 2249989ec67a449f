#!/usr/bin/env bash
# The manual's commands for building without CMake.
set -euo pipefail

c++ -std=c++20 examples/embed.cc $(pkg-config --cflags --libs ortlite) -o embed
cc examples/embed.c $(pkg-config --cflags --libs ortlite-static) -o embed_c
c++ -std=c++20 -O2 -shared -fPIC -Wl,-Bsymbolic $(pkg-config --cflags ortlite) \
  examples/reflection_pad/plugin.cc -o libreflection_pad.so
ortlite run examples/reflection_pad/custom.onnx --input examples/reflection_pad/voxels.npy \
  --plugin libreflection_pad.so
./embed
./embed_c
