# Builds a package for each platform, and installs and tests each on its own platform.
# For a tag such as v1.2.3 it then publishes them, as npm's trusted publisher. Started by hand, it publishes nothing.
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

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  build:
    name: Build ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-24.04 }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04 }
          - { platform: linux-x64-musl, runner: ubuntu-24.04 }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2025 }
          - { platform: win32-arm64-msvc, runner: windows-11-arm }
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
          rustup target add "$(sh scripts/release/build-binary.sh "$PLATFORM" target)"
      - name: Install Zig
        if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.0 ziglang==0.15.2
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
      - run: sh scripts/release/build-binary.sh "$PLATFORM" release
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: runspool.${{ matrix.platform }}.node
          if-no-files-found: error

  assemble:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - uses: actions/download-artifact@v5
        with:
          pattern: binary-*
          merge-multiple: true
          path: binaries
      - run: node scripts/build.mjs --ts
      - run: node scripts/release/assemble.mjs binaries packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages/*.tgz
          if-no-files-found: error

  try:
    name: Try ${{ matrix.platform }}
    needs: assemble
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, image: "node:20-bullseye-slim" }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, image: "node:20-bullseye-slim" }
          - { platform: linux-x64-musl, runner: ubuntu-24.04, image: "node:20-alpine" }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04-arm, image: "node:20-alpine" }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2025 }
          - { platform: win32-arm64-msvc, runner: windows-11-arm }
    env:
      PLATFORM: ${{ matrix.platform }}
      IMAGE: ${{ matrix.image }}
      CHECKS: sh scripts/release/try.sh packages "$PLATFORM" && node scripts/release/test-platform.mjs "$PLATFORM"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - uses: actions/download-artifact@v5
        with:
          name: binary-${{ matrix.platform }}
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: node scripts/build.mjs --ts
      - if: ${{ !matrix.image }}
        run: sh -c "$CHECKS"
      - if: ${{ matrix.image }}
        run: docker run --rm -v "$PWD:/runspool" -w /runspool -e PLATFORM "$IMAGE" sh -c "$CHECKS"

  publish:
    if: github.event_name == 'push'
    needs: try
    runs-on: ubuntu-24.04
    environment: npm
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Trusted publishing needs npm 11.5.1 or later, which Node 24 has. It takes no secret, and adds the provenance.
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - run: node scripts/release/publish.mjs packages "$(npm config get registry)"
