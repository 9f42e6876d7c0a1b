#!/usr/bin/env bash
# Runs the demo and the stored files' tests from an Arm wheel, in Debian's Python under QEMU.
# Needs mmdebstrap, qemu-user-static and pip 25.1 or later.
set -euo pipefail
wheel=$(realpath "${1:?usage: $0 WHEEL}")
cd "$(dirname "$0")/../.."

case $wheel in
*manylinux*_aarch64.whl) machine=aarch64 debian=arm64 qemu=qemu-aarch64-static ;;
*manylinux*_armv7l.whl) machine=armv7l debian=armhf qemu=qemu-arm-static ;;
*) echo "$wheel is not a manylinux wheel for Arm" >&2 && exit 2 ;;
esac

packages=python3,libstdc++6,tzdata,libglib2.0-0,libxext6,libxrender1
root=$PWD/target/arm/$machine
rm -rf "$root" && mkdir -p target/arm
mmdebstrap --quiet --variant=extract --arch="$debian" --include="$packages" bookworm "$root"

# Python takes this script for itself, so the processes that it starts are emulated too, with no binfmt_misc.
python=$root/usr/bin/emulated-python
cat >"$python" <<END
#!/bin/sh
exec $qemu -L "$root" -0 "\$0" "$root/usr/bin/python3.11" "\$@"
END
chmod +x "$python"

# Emulation is slow, the more so if each process compiles the standard library anew.
export ETTFLOW_PATIENCE=150 PYTEST_TIMEOUT=600 PYTHONDONTWRITEBYTECODE=

export PYTHONPATH=$root/packages
install() {
    python3 -m pip install -q --target "$PYTHONPATH" --upgrade --no-warn-conflicts --python-version 3.11 --only-binary :all: \
        --platform=manylinux2014_"$machine" --platform=manylinux_2_{17..36}_"$machine" "$@"
}

echo "The daemon alone, on $("$python" -c 'import platform; print(platform.machine())')"
install -r daemon/requirements.txt --group rigs
install --no-deps "$wheel"
"$python" -m ettflow demo --seconds 15 | grep -E ' jam +press-'
"$python" -m pytest -rs tests/gateway tests/daemon/state/test_stored_state.py

# NumPy and pyarrow have no wheels for 32 bits.
if [ "$machine" = aarch64 ]; then
    echo "The whole of ettflow"
    install "$wheel"
    "$python" -m pytest tests/stored tests/daemon/state/test_upgrade.py
    "$python" -m ettflow show tests/stored/0.1.0/detector.ett -o "$root/model.svg"
fi
