# The tools that only the sidecar's checks and the other platforms' need. Source it after lib.sh.
# shellcheck shell=bash

OTHER_TARGETS=(aarch64-apple-darwin x86_64-pc-windows-msvc)

# With the runtime named too, cargo picks the features of the runtime's own tests, and reuses their build.
parity_tests() { cargo test --profile "$PROFILE" --locked -p weft-llm -p weft-parity --test parity "$@"; }

build_parity() {
  need_rust
  parity_tests --no-run
  PARITY=$TARGET/$PROFILE/weft-parity
}

# NVRTC and hiprtc, neither of which needs a GPU.
need_gpu_compilers() {
  local prefix=$TOOLS/gpu-compilers
  conda_env gpu-compilers cuda-nvrtc=12.9 hip-runtime-amd=6.3.3 || fail "NVRTC and hiprtc are needed, through micromamba"
  # NVRTC alone, so that conda's other libraries don't replace the system's.
  mkdir -p "$prefix/nvrtc"
  ln -sf "$prefix"/lib/libnvrtc*.so* "$prefix/nvrtc/"
  export LD_LIBRARY_PATH=$prefix/nvrtc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ROCM_PATH=$prefix
}

need_actionlint() {
  have actionlint || conda_env actionlint actionlint shellcheck || fail "actionlint is needed: install it, or micromamba"
  PATH=$PATH:$TOOLS/actionlint/bin
}

has_other_targets() {
  local target
  for target in "${OTHER_TARGETS[@]}"; do
    [ -d "$(PATH=$WASM_PATH rustc --print target-libdir --target "$target")" ] || return 1
  done
}

# Lets wasm_cargo check for OTHER_TARGETS.
need_other_targets() {
  need_wasm_toolchain
  if has_other_targets; then return; fi
  # rustup can hang where it has no network.
  if [ ! -e "$TOOLS/rust/.complete" ] && have rustup; then
    say "adding Rust's targets for macOS and Windows"
    timeout 60 rustup target add "${OTHER_TARGETS[@]}" || true
    if has_other_targets; then return; fi
  fi
  conda_rust || fail "Rust's targets ${OTHER_TARGETS[*]} are needed, from rustup or through micromamba"
  WASM_PATH=$TOOLS/rust/bin:$PATH
  local target
  for target in "${OTHER_TARGETS[@]}"; do
    # Apart from the compiler, because the library for Windows claims to need Windows.
    conda_env "std-$target" --no-deps "rust-std-$target=$CONDA_RUST" || fail "Rust's target $target cannot be installed"
    ln -sfn "$TOOLS/std-$target/lib/rustlib/$target" "$TOOLS/rust/lib/rustlib/$target"
  done
}

need_python() { have python3 || apt_install python3 || fail "Python 3 is needed"; }
