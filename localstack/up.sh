#!/usr/bin/env bash
# Deploys the Terraform module to a local AWS stack, runs tour.sh on it, and keeps it up until Ctrl-C.
#
#   up.sh                  LocalStack, started with Docker Compose
#   up.sh --endpoint URL   a LocalStack that is already running
#   up.sh --no-docker      moto, with the functions under the Lambda Runtime Interface Emulator
#
# TERRAFORM names the program (tofu). TF_PLUGIN_DIR is a folder of providers to use instead of the registry.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
terraform=${TERRAFORM:-tofu}
port=${MOTO_PORT:-4566}
case "$#:${1:-}" in
0:) mode=compose endpoint=http://127.0.0.1:4566 tools=docker ;;
2:--endpoint) mode=running endpoint=${2%/} tools= ;;
1:--no-docker) mode=moto endpoint=http://127.0.0.1:$port tools="moto_server aws-lambda-rie" ;;
*) echo "usage: up.sh [--no-docker | --endpoint URL]" >&2 && exit 2 ;;
esac
for tool in go zip curl "$terraform" $tools; do
  command -v "$tool" >/dev/null || { echo "up.sh needs $tool on PATH: see docs/deploy.md" >&2 && exit 1; }
done

work=$(mktemp -d)
compose() { docker compose --file "$root/localstack/compose.yaml" "$@"; }
stop() {
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
  if [[ $mode == compose ]]; then compose down; fi
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 0' INT TERM

# await PID LOG COMMAND... repeats the command until it succeeds, or the process that it waits for has died.
await() {
  until "${@:3}" && kill -0 "$1" 2>/dev/null; do
    kill -0 "$1" 2>/dev/null || { cat "$2" >&2 && exit 1; }
    sleep 0.2
  done
}

echo "Building the functions and the command"
arch=$(go env GOARCH)
GOARCH=$arch "$root/scripts/lambda.sh" "$work/dist"
(cd "$root" && go build -o "$work/bin/" ./cmd/auditlake ./localstack/connect)

# From here on, nothing of the user's own AWS account or ledger is in reach.
unset "${!AWS_@}" "${!AUDITLAKE_@}"
export AWS_ENDPOINT_URL=$endpoint AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null CHECKPOINT_DISABLE=1
emulate=false
case $mode in
compose) compose up --detach --wait ;;
moto)
  moto_server --host 127.0.0.1 --port "$port" >"$work/moto.log" 2>&1 &
  await $! "$work/moto.log" grep -qs "Running on" "$work/moto.log"
  emulate=true
  ;;
esac

echo "Applying the module to $endpoint (the provider waits a minute for the lifecycle rules)"
mkdir "$work/infra" "$work/localstack"
cp "$root"/infra/*.tf "$root/infra/tables.json" "$work/infra"
cp "$root/localstack/main.tf" "$work/localstack"
tf() { "$terraform" -chdir="$work/localstack" "$@"; }
tf init -input=false ${TF_PLUGIN_DIR:+"-plugin-dir=$TF_PLUGIN_DIR"} >/dev/null
# Some calls put the account id in front of the host name. As their proxy, the stack gets those too.
HTTP_PROXY=$endpoint HTTPS_PROXY=$endpoint NO_PROXY='' no_proxy='' \
  tf apply -input=false -auto-approve -var "name=auditlake-$$" -var "architecture=${arch/amd64/x86_64}" >/dev/null
tf show -json >"$work/state.json"

"$work/bin/connect" -endpoint "$endpoint" -folder "$work" -emulate=$emulate 2>"$work/connect.log" &
await $! "$work/connect.log" test -f "$work/env"
# shellcheck source=/dev/null
source "$work/env"
"$root/localstack/tour.sh"

echo
echo "The web page is at $QUERY_URL. Ctrl-C stops the stack. To use it from another shell:"
echo "source $work/env"
wait
