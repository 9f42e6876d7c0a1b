# Builds the wheels and the source archive, and for a tag attaches them to a release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --strip --out dist
          manylinux: "2_28"
      - name: Try the wheel, away from the source
        run: |
          python -m pip install dist/*.whl pytest
          cp -r tests/stored tests/rigs "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          python -m pytest -o pythonpath=rigs stored
          ettflow show stored/0.1.0/detector.ett -o model.svg
      - if: runner.os != 'Windows'
        run: ettflow demo --seconds 5
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist

  # pygraphviz has no wheels for musl, so it is left out.
  musl:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          args: --release --locked --strip --out dist
          manylinux: musllinux_1_2
      - name: Try the wheel on Alpine
        run: |
          docker run --rm -i -v "$PWD:/ettflow:ro" -w /ettflow python:3.11-alpine sh -e <<'END'
          pip install --upgrade pip
          pip install -r daemon/requirements.txt --group rigs
          pip install --no-deps dist/*.whl
          ettflow demo --seconds 8 | grep press-
          pip install numpy pyarrow fastexcel chardet apprise
          pytest -p no:cacheprovider tests/stored tests/daemon/state/test_stored_state.py tests/daemon/state/test_upgrade.py
          END
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  # For the daemon alone: NumPy and pyarrow have no wheels for 32 bits.
  armv7:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: armv7-unknown-linux-gnueabihf
          args: --release --locked --strip --out dist
          manylinux: "2_28"
      - name: Try the wheel under QEMU
        run: |
          sudo apt-get update
          sudo apt-get install -y debian-archive-keyring mmdebstrap mosquitto qemu-user-static
          python -m pip install "pip>=25.1"
          sudo env "PATH=$PATH" tests/gateway/qemu.sh dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-armv7
          path: dist

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: [wheels, musl, armv7, source]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
