#!/usr/bin/env bash
# Mirror an OpenClaw gateway, and find out why its last failed run failed.
#   mirror.sh LEDGER ~/.openclaw/state/openclaw.sqlite
set -euo pipefail
export AUDITLAKE_STORE=$1

auditlake follow --once --sqlite "$2"

# The newest run that failed in the last day.
auditlake list --kind agent_run --status failed --after 24h --limit 1
run=$(auditlake list --kind agent_run --status failed --after 24h --limit 1 --json | jq -r '.events[0].runId // ""')
[ -n "$run" ] || exit 0

# What it did, then who it ran for and what was decided.
auditlake list --run "$run"
auditlake inspect --run "$run"
