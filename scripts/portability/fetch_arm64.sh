#!/usr/bin/env bash
# usage: fetch_arm64.sh FOLDER PACKAGE...
# Unpacks Debian's packages for arm64, with what they depend on, as FOLDER. It needs no root, and leaves apt's own
# state alone: installing them could upgrade the host's copies, which must be of the same version.
set -euo pipefail

folder=$1
shift
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache/archives/partial root
touch status

# The archives that offer the host's library. A line ends in "URI SUITE/COMPONENT ...".
apt-cache madison libprotobuf-dev | awk '$NF == "Packages" { sub("/", " ", $6); print "deb", $5, $6 }' |
  sort -u >sources.list
[[ -s sources.list ]] || { echo "apt knows no archive with protobuf; run apt-get update" >&2 && exit 1; }
private=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
  -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)"
  -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true)
apt-get "${private[@]}" --error-on=any update ||
  { echo "apt's archives must offer arm64, as Debian's do" >&2 && exit 1; }
apt-get "${private[@]}" install --download-only --no-install-recommends "$@" >/dev/null

for package in cache/archives/*.deb; do
  # The cross compiler brings its own C and C++ runtime.
  case $(dpkg-deb --field "$package" Package) in
    libc6 | libc6-dev | libc-dev-bin | linux-libc-dev | libgcc-s1 | libstdc++6) ;;
    *) dpkg-deb --extract "$package" root ;;
  esac
done
rm -rf "$folder"
mv -T root "$folder"
