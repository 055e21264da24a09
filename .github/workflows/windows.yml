# WGSL on DX12. A hosted runner's adapter is WARP, a software one.
name: Windows

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: windows-2025
    timeout-minutes: 120
    env:
      WGPU_BACKEND: dx12
      # The runner has no NASM for the TLS library's assembly.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      # The scripts and fixtures must keep their line ends.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - run: scripts/test-platform kernels families
