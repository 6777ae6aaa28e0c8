name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian, since .ci/run installs its packages. This image has Node 20, and --init reaps what the crash tests leave.
    container:
      image: node:20-bookworm
      # The tests of a full disk mount a small one in a namespace of their own, which Docker's default profiles forbid.
      # The tests of power cuts mount a FUSE file system.
      options: --init --device /dev/fuse --cap-add SYS_ADMIN --security-opt apparmor=unconfined --security-opt seccomp=unconfined
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
          components: clippy, rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/reseal
            ~/.cargo/registry
          key: reseal-${{ hashFiles('.cargo/config.toml', '**/Cargo.lock', '**/requirements*.txt', '**/package-lock.json') }}
          restore-keys: reseal-
      - run: bash .ci/run
        env:
          # Its files are large, and of no use after a fresh checkout.
          CARGO_INCREMENTAL: "0"

  # Programs that were written against a release must keep compiling.
  api:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: obi1kenobi/cargo-semver-checks-action@v2
        with:
          package: reseal, reseal-kernel, reseal-guest-abi
          # Release 1.
          baseline-rev: "5785907"
          # Before version 1.0, the tool would otherwise allow any break in a new minor version.
          release-type: minor
          feature-group: all-features
