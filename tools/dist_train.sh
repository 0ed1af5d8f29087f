#!/usr/bin/env bash
# Train with one process for each GPU, or with several processes on a CPU.
if (($# < 2)); then
    echo "usage: $0 CONFIG PROCESSES [train.py options]" >&2
    exit 2
fi
exec bash "$(dirname "$0")/launch.sh" "$2" train.py "$1" "${@:3}"
