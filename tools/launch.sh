#!/usr/bin/env bash
# Usage: launch.sh PROCESSES SCRIPT [ARGS...]. Shared by dist_train.sh and dist_test.sh.
# Reads NNODES, NODE_RANK, MASTER_ADDR and PORT as MMDetection's scripts do, and PYTHON.
set -euo pipefail
tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

if [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "error: the number of processes must be a whole number of at least 1, got '$1'" >&2
    exit 2
fi
# With no environment active, a checkout's own .venv is the one meant.
if [[ -z ${PYTHON:-}${VIRTUAL_ENV:-}${CONDA_PREFIX:-} && -x $tools/../.venv/bin/python ]]; then
    PYTHON=$tools/../.venv/bin/python
fi

exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" --nproc_per_node="$1" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    "$tools/$2" --launcher pytorch "${@:3}"
