# WGSL on Metal, through wgpu and through Dawn, and the Metal sidecar.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-15
    timeout-minutes: 60
    env:
      WGPU_BACKEND: metal
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup update stable --no-self-update
      - run: scripts/test-platform kernels families
      - run: scripts/test-platform metal
        if: ${{ !cancelled() }}
      - run: scripts/test-platform dawn
        if: ${{ !cancelled() }}
