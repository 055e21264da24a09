# Finds the tools that the scripts need, and installs those that are missing under $WEFT_TOOLS.
# shellcheck shell=bash

set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${WEFT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-tools}
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
# scripts/test sets this to one that compiles sooner.
PROFILE=${WEFT_PROFILE:-release}
[ "$PROFILE" != quick ] || [ "${OS:-}" = Windows_NT ] || export RUSTC_WORKSPACE_WRAPPER=$ROOT/scripts/cargo/quick-rustc
WEFT=$TARGET/$PROFILE/weft
CONFORMANCE=${WEFT_CONFORMANCE:-$ROOT/../shared/conformance}
MIN_RUST=1.95
# The first version for which conda-forge has the wasm library.
CONDA_RUST=1.96.0
NODE=v22.14.0
# The first refuses some of the limits that wgpu names.
FIREFOXES=(146 newest)

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }
at_least() { [ "$(printf '%s\n' "$2" "$1" | sort -V | head -n 1)" = "$2" ]; }

apt_install() {
  have apt-get || return 1
  local run=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || run=(sudo "${run[@]}")
  say "installing $*"
  "${run[@]}" apt-get update -qq >&2 || true
  "${run[@]}" apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# conda_env NAME PACKAGE...: makes $TOOLS/NAME from conda-forge, once.
conda_env() {
  local prefix=$TOOLS/$1 manager
  shift
  [ ! -e "$prefix/.complete" ] || return 0
  manager=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  say "installing $* from conda-forge"
  rm -rf "$prefix"
  "$manager" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 && touch "$prefix/.complete"
}

rust_is_recent() { have cargo && at_least "$(rustc --version 2>/dev/null | cut -d' ' -f2)" "$MIN_RUST"; }

conda_rust() { conda_env rust "rust=$CONDA_RUST" "rust-std-wasm32-unknown-unknown=$CONDA_RUST"; }

download() {
  have curl || apt_install curl ca-certificates || fail "curl is needed"
  curl -fsSL --connect-timeout 20 "$1"
}

need_rust() {
  have cc || [ "${OS:-}" = Windows_NT ] || apt_install build-essential || fail "a C compiler is needed to link Rust programs"
  rust_is_recent || PATH=$HOME/.cargo/bin:$PATH
  if rust_is_recent; then return; fi
  if conda_rust; then
    PATH=$TOOLS/rust/bin:$PATH
  else
    export RUSTUP_HOME=$TOOLS/rustup
    PATH=$TOOLS/cargo/bin:$PATH
    if ! rust_is_recent; then
      say "installing Rust with rustup"
      download https://sh.rustup.rs | CARGO_HOME=$TOOLS/cargo sh -s -- -y -q --no-modify-path >&2 || true
    fi
  fi
  rust_is_recent || fail "Rust $MIN_RUST or later is needed: see https://rustup.rs"
}

build_weft() {
  need_rust
  cargo build --profile "$PROFILE" --locked --manifest-path "$ROOT/Cargo.toml" --bin weft
}

has_wasm_library() { [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]; }

# Sets WASM_PATH, a PATH whose cargo can build for wasm.
need_wasm_toolchain() {
  need_rust
  WASM_PATH=$PATH
  if has_wasm_library; then return; fi
  # rustup can hang where it has no network.
  if [ ! -e "$TOOLS/rust/.complete" ] && have rustup; then
    say "adding Rust's wasm target"
    if have timeout; then timeout 60 rustup target add wasm32-unknown-unknown; else rustup target add wasm32-unknown-unknown; fi || true
    if has_wasm_library; then return; fi
  fi
  conda_rust || fail "Rust's wasm32-unknown-unknown target is needed, from rustup or through micromamba"
  WASM_PATH=$TOOLS/rust/bin:$PATH
}

# A folder of its own, since the compiler may differ from the native one.
wasm_cargo() { RUSTC_WORKSPACE_WRAPPER="" PATH=$WASM_PATH CARGO_TARGET_DIR=$TARGET/web cargo "$@"; }

node_is_recent() { have npm && at_least "$(node --version)" v20.19; }

need_node_26() {
  if ! at_least "$(node --version 2>/dev/null)" v26; then
    conda_env node26 nodejs=26 || fail "Node.js 26 or later is needed: see https://nodejs.org"
    PATH=$TOOLS/node26/bin:$PATH
  fi
}

need_node() {
  node_is_recent || PATH=$TOOLS/node/bin:$PATH
  if ! node_is_recent && ! conda_env node nodejs; then
    say "installing Node.js $NODE"
    mkdir -p "$TOOLS/node"
    download "https://nodejs.org/dist/$NODE/node-$NODE-$(uname -s | tr LD ld)-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/').tar.gz" |
      tar -xz -C "$TOOLS/node" --strip-components 1 || fail "Node.js 20.19 or later is needed: see https://nodejs.org"
  fi
  [ "$ROOT/node_modules/.package-lock.json" -nt "$ROOT/package-lock.json" ] || (cd "$ROOT" && npm ci --ignore-scripts --no-audit --no-fund)
}

# Points Vulkan at lavapipe, Mesa's software adapter. conda-forge's is far newer than Debian's.
use_lavapipe() {
  if conda_env vulkan mesa-lavapipe libvulkan-loader; then
    # The loader alone, so that conda's other libraries don't replace the system's.
    mkdir -p "$TOOLS/vulkan/loader"
    ln -sf ../lib/libvulkan.so.1 "$TOOLS/vulkan/loader/"
    export LD_LIBRARY_PATH=$TOOLS/vulkan/loader${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    VK_DRIVER_FILES=$(echo "$TOOLS"/vulkan/share/vulkan/icd.d/lvp_icd*.json)
  else
    apt_install mesa-vulkan-drivers libvulkan1 || fail "lavapipe is needed, from Mesa's Vulkan drivers or through micromamba"
    VK_DRIVER_FILES=$(echo /usr/share/vulkan/icd.d/lvp_icd*.json)
  fi
  export VK_DRIVER_FILES
}

# Uses the machine's own adapter if it has one. It needs a built weft.
need_adapter() {
  "$WEFT" inspect "$ROOT/tests/fixtures/gpt2" --backend gpu >/dev/null 2>&1 || use_lavapipe
}

# Dawn refuses some adapters that wgpu takes, such as the lavapipe of Debian 12.
need_dawn_adapter() {
  local script='import { create } from "webgpu"; process.exit((await create([]).requestAdapter()) ? 0 : 1);'
  (cd "$ROOT" && node --input-type=module -e "$script" >/dev/null 2>&1) || use_lavapipe
}

# Exports CHROMIUM.
need_chromium() {
  local name
  for name in "${CHROMIUM:-}" chromium chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    if CHROMIUM=$(command -v "$name"); then export CHROMIUM; return; fi
  done
  apt_install chromium || fail "Chromium is needed: install it, or set CHROMIUM to its path"
  CHROMIUM=$(command -v chromium)
  export CHROMIUM
}

# use_firefox VERSION: exports FIREFOX and GECKODRIVER, from conda-forge. `newest` is the newest when first installed.
use_firefox() {
  local name=firefox-$1 package=firefox=$1
  [ "$1" != newest ] || name=firefox package=firefox
  conda_env "$name" "$package" geckodriver || fail "Firefox comes from conda-forge: install micromamba"
  export FIREFOX=$TOOLS/$name/bin/FirefoxApp/firefox GECKODRIVER=$TOOLS/$name/bin/geckodriver
  # It takes these from the system.
  if ldd "$TOOLS/$name/bin/FirefoxApp/libxul.so" 2>/dev/null | grep -E 'lib(gtk-3|asound|X11-xcb).*=> not found' >/dev/null; then
    apt_install libgtk-3-0 libasound2 libx11-xcb1 || fail "Firefox needs GTK 3, ALSA and X11's libraries"
  fi
}

# need_python_program PROGRAM PACKAGE...: installs the packages into $TOOLS/python, unless it has the program.
need_python_program() {
  if [ -x "$TOOLS/python/bin/$1" ]; then return; fi
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv || fail "Python 3 with venv is needed"
  python3 -m venv "$TOOLS/python"
  "$TOOLS/python/bin/pip" install -q "${@:2}"
}

need_python_linters() { need_python_program mypy ruff mypy; }

# Sets LLAMA, the folder of llama.cpp's programs.
need_llama_cpp() {
  LLAMA=${LLAMA:-$TOOLS/llama.cpp/bin}
  [ -x "$LLAMA/llama-bench" ] || conda_env llama.cpp llama.cpp=9222 || fail "set LLAMA to the folder of llama.cpp's programs"
}
