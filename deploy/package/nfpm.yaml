# The .deb and the .rpm. deploy/dist.sh sets the variables, and runs nfpm at the root.
name: atoll
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: The Atoll project
homepage: https://github.com/atoll/atoll
license: Apache-2.0
description: Runs Terraform and OpenTofu from pull requests, on a cluster that survives the loss of machines
umask: 0o022

overrides:
  deb:
    depends: ["git (>= 1:2.32)", ca-certificates, passwd]
    recommends: [git-lfs]
  rpm:
    depends: ["git-core >= 2.32", ca-certificates, shadow-utils]
    recommends: [git-lfs]

scripts:
  postinstall: deploy/package/postinstall.sh
  preremove: deploy/package/preremove.sh
  postremove: deploy/package/postremove.sh

contents:
  - {src: "${BINARY}", dst: /usr/bin/atoll, expand: true}
  - {src: deploy/systemd/reboot-slot, dst: /usr/lib/atoll/reboot-slot}
  - {src: deploy/systemd/atoll*, dst: /usr/lib/systemd/system/}
  - {src: deploy/systemd/tmpfiles.conf, dst: /usr/lib/tmpfiles.d/atoll.conf}
  - {src: deploy/package/atoll.yaml, dst: /etc/atoll/atoll.yaml, type: config|noreplace}
  - {src: deploy/package/atoll.env, dst: /etc/atoll/atoll.env, type: config|noreplace, file_info: {mode: 0o600}}
  - {dst: /etc/atoll/secrets, type: dir, file_info: {mode: 0o700}}
  - {src: LICENSE, dst: /usr/share/doc/atoll/copyright}
  - {src: README.md, dst: /usr/share/doc/atoll/README.md}
  - {src: docs/*, dst: /usr/share/doc/atoll/docs/}
