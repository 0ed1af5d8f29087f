#!/usr/bin/env bash
# Score a checkpoint with one process for each GPU, or with several processes on a CPU.
if (($# < 3)); then
    echo "usage: $0 CONFIG CHECKPOINT PROCESSES [test.py options]" >&2
    exit 2
fi
exec bash "$(dirname "$0")/launch.sh" "$3" test.py "$1" "$2" "${@:4}"
