#!/usr/bin/env bash
# Trains with NCCL on GPUs, and with Gloo on a machine that has none.
(($# >= 2)) || { echo "usage: $0 CONFIG PROCESSES [train options]" >&2; exit 2; }
exec "$(dirname "$0")/launch.sh" "$2" train.py "$1" "${@:3}"
