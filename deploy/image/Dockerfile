# From the root of the repository:
#   docker build -f deploy/image/Dockerfile --build-arg VERSION=v1.2.3 -t atoll .
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:12-slim

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -o /atoll \
      -ldflags "-s -w -X $(go list -m)/internal/cli.version=${VERSION}" ./cmd/atoll

FROM ${BASE_IMAGE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git git-lfs openssh-client unzip \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 atoll \
 && useradd --uid 65532 --gid 65532 --home-dir /var/lib/atoll --no-create-home --no-log-init atoll \
 && install -d -o atoll -g atoll -m 0700 /var/lib/atoll

ARG TOFU_VERSION=1.11.5
ARG TOFU_URL=https://github.com/opentofu/opentofu/releases/download
# Without it, the checksum is the one that is published beside the archive.
ARG TOFU_SHA256=
RUN release="${TOFU_URL}/v${TOFU_VERSION}" \
 && zip="tofu_${TOFU_VERSION}_linux_$(dpkg --print-architecture).zip" \
 && curl -fsSL -o /tmp/tofu.zip "$release/$zip" \
 && sum=${TOFU_SHA256:-$(curl -fsSL "$release/tofu_${TOFU_VERSION}_SHA256SUMS" | grep " $zip\$" | cut -d ' ' -f 1)} \
 && echo "$sum  /tmp/tofu.zip" | sha256sum --check --strict \
 && unzip /tmp/tofu.zip tofu -d /usr/local/bin \
 && chmod 0755 /usr/local/bin/tofu \
 && rm /tmp/tofu.zip

COPY --from=build /atoll /usr/local/bin/atoll
COPY LICENSE /usr/share/doc/atoll/copyright

ENV HOME=/var/lib/atoll ATOLL_DATA_DIR=/var/lib/atoll
USER 65532:65532
WORKDIR /var/lib/atoll
VOLUME /var/lib/atoll
EXPOSE 4141 4142 4142/udp
# As the first process, the server is its own init: put no other before it.
ENTRYPOINT ["atoll"]
CMD ["server"]
