"""Usage: `lifeline.py LOCK_FD COMMAND...`. Runs the command for as long as standard input is open.

The system closes a pipe however its writer dies, so even `kill -9` of an experiment ends its
trainings. This runs as a script, at the head of a process group, and imports nothing of mmcrrs.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys

# Time for torchrun to pass SIGTERM on to its workers, which have process groups of their own.
GRACE_SECONDS = 45


def supervise(lock: int, command: list[str]) -> int:
    """The command's exit status, as a shell gives it. The command inherits the lock."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[lock])
    hung_up = False
    while child.poll() is None and not hung_up:
        hung_up = bool(select.select([sys.stdin], [], [], 0.1)[0])
    # The whole group, even after a normal end: a loader's workers can outlive a killed training.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        status = child.wait(GRACE_SECONDS)
        return status if status >= 0 else 128 - status
    os.killpg(os.getpid(), signal.SIGKILL)
    return 1


if __name__ == '__main__':
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2:]))
