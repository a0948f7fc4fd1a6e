#!/usr/bin/env bash
# Builds query.zip, ingest.zip and maintain.zip into the given folder, or dist/.
# GOARCH=arm64 builds for Graviton. The query function links DuckDB, so it needs a C++
# compiler for Linux on that architecture: the host's own, or CC and CXX.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-$root/dist}"
out=$(cd "${1:-$root/dist}" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"

export GOOS=linux GOARCH=${GOARCH:-amd64}
direct_upload_limit=50000000

build() {
  local name=$1 cgo=$2 ldflags=$3
  CGO_ENABLED=$cgo go build -trimpath -buildvcs=false -tags lambda.norpc,netgo,osusergo -ldflags "$ldflags" -o "$work/bootstrap" "./functions/$name"
  # With a fixed time, the same code gives the same zip, and Terraform uploads nothing.
  chmod 755 "$work/bootstrap"
  touch -t 202001010000 "$work/bootstrap"
  rm -f "$out/$name.zip"
  zip -q -X -j "$out/$name.zip" "$work/bootstrap"
  if (($(wc -c <"$out/$name.zip") > direct_upload_limit)); then
    echo "$name.zip is larger than the 50 MB that Lambda accepts" >&2
    exit 1
  fi
}

build ingest 0 '-s -w'
build maintain 0 '-s -w'
# Linked statically, because the build host's libstdc++ and glibc may be newer than Amazon Linux 2023's.
# The linker warns about dlopen, getpwuid and getaddrinfo, which DuckDB needs only for extensions and home folders.
build query 1 '-s -w -linkmode external -extldflags -static'
