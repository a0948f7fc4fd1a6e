#!/usr/bin/env bash
# Records a run through the ingest function, reads it through the query function, and runs maintenance.
# up.sh sets the variables.
set -euo pipefail

step() {
  printf '\n$ %s\n' "$*"
  "$@"
}

# The run is dated yesterday, so that maintenance has a closed day to publish.
at=$((($(date +%s) - 86400) * 1000))
run='"runId":"tour-run","agentId":"main"'
step auditlake ingest --url "$INGEST_URL" <<RECORDS
{"action":"message.inbound.processed","status":"succeeded",$run,"channel":"sms","actorId":"+15550100","occurredAt":$at}
{"type":"identity","envelope":{$run,"contextId":"tour-context","executionId":"tour-execution","runtimeInstanceId":"tour","createdAt":$at,"runtime":{"kind":"gateway"},"ingress":{"kind":"channel","boundary":"channel.ingress"},"invoker":{"state":"present","kind":"person","rawPrincipalRef":"+15550100"}}}
{"action":"agent.run.started",$run,"occurredAt":$((at + 10))}
{"action":"tool.action.started",$run,"toolName":"exec","toolCallId":"call-1","occurredAt":$((at + 200))}
{"action":"tool.action.finished","status":"succeeded",$run,"toolName":"exec","toolCallId":"call-1","occurredAt":$((at + 900))}
{"action":"agent.run.finished","status":"succeeded",$run,"occurredAt":$((at + 1500))}
RECORDS

step auditlake list --url "$QUERY_URL"
step auditlake inspect --url "$QUERY_URL" --run tour-run
step curl --silent --show-error --fail --noproxy '*' --data '{}' "$MAINTAIN_URL"
echo
