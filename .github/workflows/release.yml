# Builds and tests the release files, and keeps them as artifacts of the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal

      # Linked against the runner's own glibc, the binary would not start on older distributions.
      - name: Build for glibc 2.28
        if: runner.os == 'Linux'
        run: |
          pip install cargo-zigbuild==0.24.1 ziglang==0.17.1
          cargo zigbuild --locked --release --target "$TARGET.2.28"
      - name: Build for macOS 11
        if: runner.os == 'macOS'
        env:
          MACOSX_DEPLOYMENT_TARGET: "11.0"
        run: cargo build --locked --release --target "$TARGET"

      - name: Build the archive and the wheel
        run: scripts/package "target/$TARGET/release/spanledger"
      - name: Test the archive and the wheel
        run: scripts/test-package dist

      - name: Build the image, and check that it serves
        if: runner.os == 'Linux'
        run: |
          docker build --tag spanledger .
          docker run --detach --name spanledger --publish 127.0.0.1:4318:4318 \
            --env SPANLEDGER_ADMIN_PASSWORD="$(openssl rand -hex 16)" spanledger
          trap 'docker logs spanledger; docker rm --force spanledger' EXIT
          curl --fail --max-time 10 --retry 30 --retry-delay 2 --retry-all-errors http://127.0.0.1:4318/healthz
          docker save --output "$RUNNER_TEMP/image.tar" spanledger
          gzip <"$RUNNER_TEMP/image.tar" >"dist/spanledger-image-$(uname -m).tar.gz"

      - uses: actions/upload-artifact@v7
        with:
          name: spanledger-${{ matrix.target }}
          path: dist
          if-no-files-found: error
          compression-level: 0
