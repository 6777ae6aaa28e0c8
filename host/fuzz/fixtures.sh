#!/usr/bin/env bash
# Fills the current folder with what only real programs can make: bundles with a journal and with files, and a timestamp.
#
#   RESEAL_BIN=PATH fixtures.sh
set -euo pipefail
project=$(realpath "$(dirname "$0")/../..")
reseal() { "$RESEAL_BIN" --store store "$@"; }
# The command exits with this status when a run waits for a person.
waiting=3

cp "$project"/examples/shop/* .
ssh-keygen -q -t ed25519 -N '' -C '' -f key
echo "owner $(cat key.pub)" >signers
reseal run agent.toml 'What is low?' --name shop
reseal send shop 'Pay the miller.' </dev/null || [ $? = $waiting ]
reseal approve shop --by owner --comment 'As agreed.' --key key
reseal export shop --audit -o audit.car
reseal export shop --format atif -o shop.atif.json
reseal export shop@1 -o stamped.car

mkdir -p files/sub/empty
echo one >files/a.txt
echo two >files/sub/b.sh
chmod +x files/sub/b.sh
ln -s sub files/link
cat >files.toml <<'END'
mode = "auto"
model = { provider = "script", script = "files.jsonl" }
workspace = { folder = "files", snapshots = true }
tools = [{ name = "edit", command = ["sh", "-c", "echo three >>a.txt; mkdir lint; echo four >lint/c"] }]
END
printf '%s\n' '{"tool_calls": [{"function": {"name": "edit"}}]}' '{"content": "Done."}' >files.jsonl
reseal run files.toml 'Edit.' --name files
reseal export files -o files.car

certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}"; }
certify ca
certify tsa -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=critical,timeStamping
printf '%s\n' '[tsa]' default_tsa=t '[t]' serial=serial signer_digest=sha256 default_policy=1.2.3 digests=sha256 >tsa.cnf
reseal timestamp stamped.car --request query.tsq
openssl ts -reply -config tsa.cnf -queryfile query.tsq -signer tsa.pem -inkey tsa.key -out reply.tsr
