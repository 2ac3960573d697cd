#!/usr/bin/env bash
# Usage: launch.sh PROCESSES SCRIPT [arguments]. The launcher behind dist_train.sh and dist_test.sh.
# NNODES, NODE_RANK, PORT and MASTER_ADDR mean what they do in MMDetection.
set -euo pipefail
tools=$(cd "$(dirname "$0")" && pwd)
export SMALLOBJ_STARTED=$(date +%s)
export PYTHONPATH="$tools/..${PYTHONPATH:+:$PYTHONPATH}"
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} MKL_NUM_THREADS=${MKL_NUM_THREADS:-${OMP_NUM_THREADS:-1}}

if [[ ${NNODES:-1} == 1 && -z ${PORT:-} ]]; then  # take a free port
    meeting=(--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1)
else
    meeting=(--nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}"
             --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}")
fi
exec "${PYTHON:-python}" -m mmdet_smallobj.torchrun "${meeting[@]}" --nproc-per-node "$1" \
    -- "$tools/$2" "${@:3}" --launcher pytorch
