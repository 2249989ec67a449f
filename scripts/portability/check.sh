#!/usr/bin/env bash
# usage: check.sh aarch64|old-x86|newest
# One check of `./dev portability`, which installs the Debian packages. docs/platforms.md says what each covers.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ortlite
read -ra cmake_options <<<"${ORTLITE_CMAKE_OPTIONS:-}"
cd "$here/../.."

say() { echo "dev: $*" >&2; }
compile() { cmake --build "$1" --target ortlite_tests --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >&2; }

# build_tests FOLDER OPTION... builds the unit tests with no optional dependency.
build_tests() {
  cmake --preset release -B "$@" --log-level=ERROR --no-warn-unused-cli \
    -DORTLITE_CUDA=OFF -DORTLITE_BUILD_BENCHMARKS=OFF -DORTLITE_INSTALL=OFF \
    -DCMAKE_DISABLE_FIND_PACKAGE_{Boost,PkgConfig,Python}=ON "-DCMAKE_PROJECT_ortlite_INCLUDE=$here/quick.cmake" \
    "${cmake_options[@]}" >/dev/null
  compile "$1"
}

# emulate ARCHITECTURE PROCESSOR FOLDER FILTER runs those tests with a tenth of their random cases.
emulate() {
  say "testing as $2"
  # qemu gives the program its path as it is written, and some tests change their folder.
  ORTLITE_TEST_ROUNDS=${ORTLITE_TEST_ROUNDS:-0.1} "qemu-$1" -cpu "$2" "$PWD/$3/bin/ortlite_tests" --gtest_brief=1 \
    "--gtest_filter=$4"
}

kernel_tests='Cpu*:Fusion.*:Rewrites.*:Session*:FloatMode.*'
integer_tests='*Integer*:*NBits*:*Quantize*:QLinear*'
# They are large so as to exceed caches or limits, which is the same on every processor.
large_tests='ConvChainTest.*:CpuConv.SameBits*:Cpu*.Stream*:CpuWinograd.AmidWhatFuses:PanelPacking.Loses*'
large_tests+=':LargeGraph.*:*.SortsAChain*:Packing.*:Plans.*:Allocat*:Threads.*:Fork.*:ImageDecoder.*'
# They expect the plans that vector kernels lead to.
vector_tests='Cpu*:Fusion.*:Rewrites.*:Arena.*:Placement.*:Weights.*:ModelFiles.CanBeMapped'

aarch64() {
  local packages=(libhwy-dev libtbb-dev libprotobuf-dev libeigen3-dev libfmt-dev libgtest-dev libcli11-dev
    nlohmann-json3-dev libfast-float-dev libutfcpp-dev)
  local libraries=$cache/arm64 wanted
  wanted="${packages[*]} $(protoc --version)"
  if [[ ! -f $libraries/installed || $(<"$libraries/installed") != "$wanted" ]]; then
    say "unpacking with apt into $libraries, for arm64: ${packages[*]}"
    "$here/fetch_arm64.sh" "$libraries" "${packages[@]}"
    echo "$wanted" >"$libraries/installed"
  fi
  build_tests build/aarch64 --toolchain "$here/aarch64.cmake" "-DCMAKE_FIND_ROOT_PATH=$libraries"
  export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
  emulate aarch64 cortex-a53 build/aarch64 "-$large_tests"
  emulate aarch64 neoverse-n1 build/aarch64 "$integer_tests"
  emulate aarch64 max build/aarch64 '*Bfloat16.*-*.Statistics*'
}

old_x86() {
  cmake --preset release --log-level=WARNING "${cmake_options[@]}" >/dev/null
  compile build
  emulate x86_64 core2duo build "-$large_tests:$vector_tests"
  emulate x86_64 Nehalem build "$kernel_tests:$integer_tests-$large_tests"
  # It gets the same kernels, so what is left to check is that choice.
  emulate x86_64 SandyBridge,-x2apic,-tsc-deadline build "Conv.*:MatMul.*:Softmax.*:Session*:$integer_tests"
}

newest() {
  local packages=(clangxx libhwy libprotobuf eigen tbb-devel fmt gtest zlib cli11 nlohmann_json fast_float utfcpp)
  local environment=$cache/newest-env
  if [[ ! -f $environment/installed || $(<"$environment/installed") != "${packages[*]}" ]]; then
    command -v micromamba >/dev/null || { say "this check needs micromamba, to install from conda-forge" && exit 1; }
    say "installing with micromamba into $environment: ${packages[*]}"
    rm -rf "$environment"
    micromamba create -q -y -p "$environment" --override-channels -c conda-forge "${packages[@]}" >&2
    echo "${packages[*]}" >"$environment/installed"
  fi
  build_tests build/newest "-DCMAKE_PREFIX_PATH=$environment" -DCMAKE_CXX_SCAN_FOR_MODULES=OFF \
    "-DCMAKE_C_COMPILER=$environment/bin/clang" "-DCMAKE_CXX_COMPILER=$environment/bin/clang++"
  say "testing with $("$environment/bin/clang" --version | head -1)"
  build/newest/bin/ortlite_tests --gtest_brief=1
}

case ${1:-} in
  aarch64) aarch64 ;;
  old-x86) old_x86 ;;
  newest) newest ;;
  *) say "the checks are aarch64, old-x86 and newest" && exit 2 ;;
esac
