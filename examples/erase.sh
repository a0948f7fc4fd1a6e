#!/usr/bin/env bash
# Erase one person's records, and prove that nothing else in the ledger has changed.
#   erase.sh LEDGER telegram bot-1 4242
set -euo pipefail
export AUDITLAKE_STORE=$1
person=(--channel "$2" --account "$3" --platform-id "$4")

digest=$(auditlake status --json | jq -r .digest)

auditlake erase "${person[@]}" --dry-run
auditlake erase "${person[@]}" --by "privacy request"

auditlake verify --against "$digest"
auditlake status
