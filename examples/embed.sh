#!/usr/bin/env bash
# Build a gateway of your own module that embeds the writer, without cgo, and list what it recorded.
#   embed.sh LEDGER
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
export AUDITLAKE_STORE=$1

module=$(mktemp -d)
trap 'rm -rf "$module"' EXIT
cp "$checkout/examples/embed/main.go" "$module"
go -C "$module" mod init example.com/gateway
go -C "$module" mod edit -require github.com/auditlake/auditlake@v0.0.0 -replace "github.com/auditlake/auditlake=$checkout"
CGO_ENABLED=0 go -C "$module" build -mod=mod -o gateway .

"$module/gateway"
auditlake list
