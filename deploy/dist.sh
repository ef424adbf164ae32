#!/usr/bin/env bash
# Builds release archives and their checksums.
#
# Usage: [VERSION=v1.2.3] [DIST=dir] deploy/dist.sh [OS/ARCH]...
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
if [[ ! $version =~ ^[A-Za-z0-9._+-]+$ ]]; then
  echo "the version '$version' goes into file names; set VERSION to letters, digits and . _ + -" >&2
  exit 1
fi
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist=${DIST:-dist}
mkdir -p "$dist"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

contents=(README.md docs config/example.yaml config/*.lua deploy/kubernetes.yaml deploy/prometheus deploy/grafana)

archives=()
for platform in "$@"; do
  name=atomgate-$version-${platform/\//-}
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
    -ldflags "-s -w -X github.com/atomgate/atomgate/internal/version.release=$version" \
    -o "$stage/$name/atomgate" ./cmd/atomgate
  tar -cf - --exclude node_modules "${contents[@]}" | tar -xf - -C "$stage/$name"
  tar -czf "$dist/$name.tar.gz" -C "$stage" "$name"
  archives+=("$name.tar.gz")
done

cd "$dist"
# macOS has no sha256sum.
shasum -a 256 "${archives[@]}" | tee "atomgate-$version.sha256"
