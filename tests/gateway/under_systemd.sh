#!/usr/bin/env bash
# Run by nspawn.sh in its container: the steps of docs/daemon.md, and then what the unit promises.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO"; journalctl --no-pager -n 30 -u ettflow' ERR

# The first block of the manual that has the given line.
block_with() { awk -v RS='```[a-z]*\n' -v line="$1" 'index($0, line) { print; exit }' /given/daemon.md | sed 's/^   //'; }
property() { systemctl show ettflow --value -p "$1"; }
is_ready() { curl -sf http://127.0.0.1:8080/readyz >/dev/null; }
has_restarted() { [ "$(property NRestarts)" = "$1" ] && is_ready; }
has_logged() { journalctl -q -u ettflow -g "$1" >/dev/null; }
has_alerted() { grep -qs "$1" /var/log/ettflow/alerts.jsonl; }
publish() { for state in "${@:2}"; do mosquitto_pub -h 127.0.0.1 -u plant -P sesame -q 1 -t "plant/$1/state" -m "$state"; done; }
wait_for() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || return
        sleep 0.2
    done
}

block_with 'persistence true' >/etc/mosquitto/conf.d/ettflow.conf
mosquitto_passwd -c -b /etc/mosquitto/passwords plant sesame
chown mosquitto /etc/mosquitto/passwords
printf 'password_file /etc/mosquitto/passwords\nallow_anonymous false\n' >/etc/mosquitto/conf.d/users.conf
systemctl restart mosquitto

python3 -m venv /opt/ettflow
/opt/ettflow/bin/pip install -q --no-index --find-links /given /given/ettflow-*.whl

mkdir /etc/ettflow
(umask 077 && echo sesame >/etc/ettflow/mqtt-password)
block_with '[detectors.jams]' |
    sed '/^\[mqtt\]/a username = "plant"\npassword_file = "/run/credentials/ettflow.service/mqtt-password"' \
        >/etc/ettflow/ettflow.toml
/opt/ettflow/bin/ettflow check /etc/ettflow/ettflow.toml
/opt/ettflow/bin/ettflow unit | sed 's/^#LoadCredential/LoadCredential/' >/etc/systemd/system/ettflow.service

echo "It starts as a user of its own, with a secret that only root may read"
systemctl enable --now ettflow
wait_for is_ready
[ "$(stat -c %u "/proc/$(property MainPID)")" != 0 ]
[ "$(stat -L -c %a /var/lib/ettflow)" = 700 ]

echo "It draws its graph"
graph=$(curl -s http://127.0.0.1:8080/v1/detectors/jams/graph)
[[ $graph == *'<svg'* ]] || { echo "$graph" && false; }

echo "It reloads, and writes alerts to /var/log/ettflow"
printf '[sinks.log]\ntype = "file"\npath = "/var/log/ettflow/alerts.jsonl"\n' >>/etc/ettflow/ettflow.toml
systemctl reload ettflow
wait_for has_logged reloaded
publish press-1 run stop run stop
wait_for has_alerted press-1

echo "It comes back from a kill, with the half of a jam that it had"
publish press-2 run stop
kill -KILL "$(property MainPID)"
publish press-2 run stop
wait_for has_restarted 1
wait_for has_alerted press-2

echo "The watchdog ends it when it hangs"
kill -STOP "$(property MainPID)"
wait_for has_restarted 2
has_logged 'Watchdog timeout'

echo "It stops cleanly"
systemctl stop ettflow
[ "$(property Result)" = success ]
[ "$(wc -l </var/log/ettflow/alerts.jsonl)" = 2 ]
echo "All passed"
