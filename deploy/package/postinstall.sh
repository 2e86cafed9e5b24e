#!/bin/sh
# It starts nothing, since a new node has no settings, and restarts nothing,
# since nodes must take turns: that is for `atoll rollout`.
set -e
getent group atoll >/dev/null || groupadd --system atoll
getent passwd atoll >/dev/null ||
	useradd --system --gid atoll --home-dir /var/lib/atoll --no-create-home --shell /usr/sbin/nologin atoll
# `atoll doctor` and `atoll restore` need it before the first start.
[ -e /var/lib/atoll ] || install -d -o atoll -g atoll -m 0700 /var/lib/atoll
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	if systemctl is-active --quiet atoll.service; then
		echo "Atoll is still running the previous version. Install this package on every node, then restart them with: atoll rollout"
	fi
fi
