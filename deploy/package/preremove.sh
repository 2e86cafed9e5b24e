#!/bin/sh
set -e
# dpkg says "remove" and rpm "0". Anything else is an upgrade.
case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl disable --now atoll-backup.timer atoll-maintenance.service atoll.service
		systemctl stop atoll-shutdown.service
	fi
	;;
esac
