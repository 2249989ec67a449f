#!/usr/bin/env bash
# usage: pack.sh BUILD
# From what Emscripten has built in BUILD, makes the npm tarball there, and the demo as BUILD/site.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$here/../..
cd "$1"
rm -rf package site ortlite-*.tgz
mkdir -p package/{dist,licenses}

tsc --declaration --emitDeclarationOnly --allowJs --strict --target es2022 --moduleResolution bundler \
  --outDir package/dist "$here/src/index.js"
cp "$here"/src/* bin/ortlite{,-relaxed}.wasm package/dist
cp "$here/package.json" "$root/LICENSE" package
cp "$root/docs/web.md" package/README.md
cp -L licenses/* package/licenses
npm pkg set --prefix package "version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' CMakeCache.txt)"
npm pack --offline --loglevel error ./package >/dev/null

cp -r "$here/demo" site
mkdir site/src
cp package/dist/*.{js,wasm} site/src
cp -r package/LICENSE package/licenses "$root"/examples/{upscale.onnx,noisy.npy} site
