#!/usr/bin/env bash
(($# >= 3)) || { echo "usage: $0 CONFIG CHECKPOINT PROCESSES [test options]" >&2; exit 2; }
exec "$(dirname "$0")/launch.sh" "$3" test.py "$1" "$2" "${@:4}"
