#!/usr/bin/env bash
# Answer a question in SQL: which tools failed most in the last week? Then save the failures for a spreadsheet.
#   sql.sh LEDGER failures.csv
set -euo pipefail
export AUDITLAKE_STORE=$1

auditlake sql --after 7d "
  SELECT tool_name, count(*) AS calls, count(*) FILTER (status IN ('failed', 'timed_out')) AS failures
  FROM tool_calls GROUP BY ALL ORDER BY failures DESC LIMIT 5"

auditlake sql --after 7d --format csv "FROM tool_calls WHERE status IN ('failed', 'timed_out')" >"$2"
