#!/usr/bin/env bash
# Boots Debian with no network, and there tries the unit under its systemd.
# Needs root, debootstrap and systemd-container.
set -euo pipefail
wheel=$(realpath "${1:?usage: $0 WHEEL}")
cd "$(dirname "$0")/../.."

packages=systemd-sysv,dbus,python3-venv,mosquitto,mosquitto-clients,curl,libglib2.0-0,libxext6,libxrender1
root=$PWD/target/systemd/root
if [ ! -d "$root" ]; then
    rm -rf "$root.new" && mkdir -p "$root.new"
    debootstrap --variant=minbase --include="$packages" bookworm "$root.new" >/dev/null
    mv "$root.new" "$root"
fi

given=$PWD/target/systemd/given
rm -rf "$given"
python3 -m pip download -q --dest "$given" --python-version 3.11 --only-binary :all: "$wheel"
cp "$wheel" docs/daemon.md tests/gateway/under_systemd.sh "$given"

# The container's exit status is that of the script.
systemd-nspawn --quiet --directory "$root" --ephemeral --bind-ro "$given:/given" --private-network \
    --register=no --keep-unit --boot -- systemd.run=/given/under_systemd.sh systemd.show_status=no
