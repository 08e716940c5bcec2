#!/usr/bin/env bash
# Holds the output of `sherd deploy` to the real tools' offline checks. No container is started.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"
SHERD=${SHERD:-$(sherd_binary)}

if ! { conda_create "$CACHE/docker-compose" docker-compose && conda_create "$CACHE/kubernetes-client" kubernetes-client; }; then
  [[ -z ${CI:-} ]] || fail "docker-compose and kubectl could not be fetched from conda-forge"
  say "SKIPPED: checking deployment files needs micromamba, mamba or conda, to fetch docker-compose and kubectl."
  exit 0
fi
PATH=$CACHE/docker-compose/bin:$CACHE/kubernetes-client/bin:$PATH
ensure_command jq jq

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# Neither tool may read the user's settings, or reach a daemon or cluster through them.
export KUBECONFIG=/dev/null DOCKER_CONFIG=$work/docker

for founder in a b c d; do
  "$SHERD" identity --data "$founder" >"$founder.json"
done
"$SHERD" genesis --chain-id 4242 --founder {a,b,c,d}.json &>/dev/null
for engine in compose kubernetes; do
  "$SHERD" deploy "$engine" --founder-data a b c d --miners 2 --out "$engine" >/dev/null
done

# Compose checks the file against its schema, and that each volume, config and secret it names is declared.
docker-compose --project-directory compose config --format json >compose.json
jq --exit-status '.services | length == 7 and all(.volumes and .secrets and .configs and .healthcheck.test)' \
  compose.json >/dev/null || fail "a Compose service lacks its volume, secrets or health check"
jq --raw-output '(.secrets, .configs)[].file' compose.json | xargs ls >/dev/null

# Compose would name both after their folders, and give them the same volumes.
"$SHERD" genesis --chain-id 4242 --founder {a,b,c,d}.json --epoch 1m --out other.json &>/dev/null
mkdir other
"$SHERD" deploy compose --genesis other.json --founder-data a b c d --out other/compose >/dev/null
docker-compose --project-directory other/compose config --format json >other/compose.json
shared=$(jq --raw-output '.volumes[].name' compose.json other/compose.json | sort | uniq -d)
[[ -z $shared ]] || fail "two networks share these Compose volumes: $shared"

# Kustomize reads every file that it names. The converter then decodes each object into Kubernetes' own types: a value
# of the wrong type fails, and an unknown field is dropped, which the comparison finds.
survives_decoding() {
  local lost
  kubectl-convert --local --filename "$1" >decoded.yaml || return
  lost=$(comm -23 <(fields "$1") <(fields decoded.yaml))
  [[ -z $lost ]] || { say "not a Kubernetes field: $lost" && return 1; }
}
fields() { sed -n 's/^[ -]*\([A-Za-z]*\):.*/\1/p' "$1" | sort -u; }

kubectl kustomize kubernetes >objects.yaml
survives_decoding objects.yaml || fail "the Kubernetes manifests do not decode"
for kind in Service StatefulSet Secret; do
  [[ $(grep -c "^kind: $kind\$" objects.yaml) == 7 ]] || fail "expected a $kind for each of 7 nodes"
done

if [[ $(grep -c 'podManagementPolicy: Parallel' objects.yaml) != 7 ]] || grep -q /health objects.yaml; then
  fail "a halted chain would hold up a rollout"
fi

# Both checks must be able to fail.
sed 's/readinessProbe/readynessProbe/' objects.yaml >misspelt.yaml
! survives_decoding misspelt.yaml 2>/dev/null || fail "a misspelt Kubernetes field went unnoticed"
sed 's/healthcheck/healthchek/' compose/compose.yaml >compose/misspelt.yaml
! docker-compose --file compose/misspelt.yaml config --quiet 2>/dev/null || fail "a misspelt Compose field went unnoticed"

# The flags are ones that `sherd node` takes.
jq --raw-output '.services[].command + ["--help"] | join(" ")' compose.json | xargs -L1 "$SHERD" >/dev/null

say "The Compose and Kubernetes files pass their tools' offline checks."
