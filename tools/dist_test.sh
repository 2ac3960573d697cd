#!/usr/bin/env bash
launch="$(dirname "$0")/launch.sh"
[[ ${2:-} =~ ^[0-9]+$ ]] && exec "$launch" "$2" test.py "$1" "${@:3}"
(($# >= 3)) || { echo "usage: $0 [CONFIG] CHECKPOINT PROCESSES [test options]" >&2; exit 2; }
exec "$launch" "$3" test.py "$1" "$2" "${@:4}"
