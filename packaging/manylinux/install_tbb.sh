#!/usr/bin/env bash
# Builds the distribution's oneTBB into $ORTLITE_MANYLINUX. conda-forge's builds of it need too new a libstdc++.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bash "$here/../../third_party/fetch_source.sh" libtbb-dev "$work/source"
cmake -S "$work/source" -B "$work/build" -G Ninja --toolchain "$here/toolchain.cmake" --log-level=WARNING \
  --install-prefix "$ORTLITE_MANYLINUX" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBBMALLOC_BUILD=OFF \
  -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON -DCMAKE_INSTALL_MESSAGE=NEVER
cmake --build "$work/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target install
