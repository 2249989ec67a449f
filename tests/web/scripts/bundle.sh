#!/bin/sh
# The recipe of docs/web.md. Further arguments go to esbuild.
esbuild() { command esbuild "$@" $options; }
options=$*

esbuild app.js 'node_modules/ortlite/dist/ortlite-*.js' 'node_modules/ortlite/dist/*.wasm' \
  --bundle --format=esm --loader:.wasm=copy --entry-names='[name]' --outdir=out
