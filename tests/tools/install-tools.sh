#!/bin/sh
# Installs the programs that the tests run, if any is missing. Where it cannot, it says what to install and fails.
set -eu

missing="" packages=""
need() {
  program=$1
  shift
  command -v "$program" >/dev/null || { missing="$missing $program" packages="$packages $*"; }
}
need gfortran gfortran
need nvptx-none-as gcc-offload-nvptx
need cmake cmake
need ninja ninja-build
need git git
need dot graphviz
need chromium chromium
need chromedriver chromium-driver
[ -n "$missing" ] || exit 0

give_up() {
  echo "The tests need these programs:$missing" >&2
  echo "On Debian 12, as root: apt-get update && apt-get install$packages" >&2
  echo "Elsewhere, install the same from your package manager." >&2
  echo "To run the tests that can do without them: .venv/bin/pytest (the others fail, naming what they miss)." >&2
  exit 1
}

command -v apt-get >/dev/null || give_up
as_root=""
if [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || give_up
  as_root=sudo
fi
echo "Installing$packages"
$as_root apt-get update -qq || echo "Some package lists could not be updated; trying with the others." >&2
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $packages || give_up
