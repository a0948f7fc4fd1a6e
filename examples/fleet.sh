#!/usr/bin/env bash
# Put three OpenClaw gateways of two teams into one ledger. Only the server can reach the store.
#   fleet.sh LEDGER SALES_1.sqlite SALES_2.sqlite SUPPORT_1.sqlite
set -euo pipefail

# The operator makes the two tokens of the whole ledger, and gives them to the server alone.
read_token=$(openssl rand -hex 32) write_token=$(openssl rand -hex 32)
operator() { AUDITLAKE_READ_TOKEN=$read_token AUDITLAKE_WRITE_TOKEN=$write_token "$@"; }

exec 3< <(operator exec auditlake serve --store "$1" --listen 127.0.0.1:0)
server=$!
trap 'kill "$server"; wait "$server"' EXIT
read -r _ _ url <&3 # Listening on URL

# Each gateway gets a token that writes as its own origin, and each team one that reads its gateways.
sales_1=$(operator auditlake token --scope record --origin sales-1)
sales_2=$(operator auditlake token --scope record --origin sales-2)
support_1=$(operator auditlake token --scope record --origin support-1)
sales=$(operator auditlake token --scope read --origin sales-1 --origin sales-2 --expires 90d)
support=$(operator auditlake token --scope read --origin support-1 --expires 90d)

# On each gateway's machine. Without --once, a follower stays and leaves signs of life.
AUDITLAKE_WRITE_TOKEN=$sales_1 auditlake follow --url "$url" --sqlite "$2" --once
AUDITLAKE_WRITE_TOKEN=$sales_2 auditlake follow --url "$url" --sqlite "$3" --once
AUDITLAKE_WRITE_TOKEN=$support_1 auditlake follow --url "$url" --sqlite "$4" --once

echo "== Sales"
AUDITLAKE_READ_TOKEN=$sales auditlake status --url "$url"
AUDITLAKE_READ_TOKEN=$sales auditlake list --url "$url" --limit 10

echo "== Support"
AUDITLAKE_READ_TOKEN=$support auditlake status --url "$url"
AUDITLAKE_READ_TOKEN=$support auditlake list --url "$url" --limit 10

echo "== The operator"
operator auditlake status --url "$url"
