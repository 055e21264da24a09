# Packs everything that users download. A tag gets a draft release, which a person publishes.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  pack:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: packages, os: ubuntu-24.04, parts: npm crate site }
          # A binary needs a C library at least as new as that of the system which built it.
          - { name: linux-x64, os: ubuntu-22.04, parts: binary }
          - { name: linux-arm, os: ubuntu-22.04-arm, parts: binary }
          - { name: macos, os: macos-15, parts: binary }
          - { name: windows, os: windows-2025, parts: binary }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      # The Windows runner has no NASM for the TLS library's assembly.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      # The scripts and fixtures must keep their line ends.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup update stable --no-self-update
      - run: scripts/release ${{ matrix.parts }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: target/dist/*
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum weft-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --repo "$GITHUB_REPOSITORY" weft-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
