"""The tools from their command lines, on some synthetic scenes and on ten times as many."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from mmcrrs.errors import InputError

TOOLS = Path(__file__).resolve().parents[1] / 'tools'
IMAGES = 200
ONE_THREAD = {'OMP_NUM_THREADS': '1', 'OPENCV_FOR_THREADS_NUM': '1'}
_BRIEF = '--data-root data --max-epochs 1'
# In order: each may read what an earlier one wrote.
COMMANDS = (
    'make_demo_data data --images {images} --width 320 --workers 1',
    'convert_dataset woodscape data coco.json',
    'make_config coco.json made.py',
    'inspect_dataset demo.py --data-root data',
    'warp_dataset coco.json warped --width 320',
    f'train demo.py {_BRIEF} --work-dir run',
    'test demo.py run --data-root data',
    'predict run data/rgb_images --out-dir out',
    'score_predictions out/predictions.json data',
    f'ablate demo.py {_BRIEF}',
    f'tune demo.py {_BRIEF} --trials 2 --population 2',
    'simulate_regression --only boxes --points {images} --iterations 10',
)


def run_command(command: Sequence[object], folder: Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command that must succeed. It gets one thread."""
    environment, log = dict(os.environ, **ONE_THREAD), folder / 'output.txt'
    environment.pop('PYTHONDONTWRITEBYTECODE', None)
    with open(log, 'wb') as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
    if status:
        raise InputError(f'{command[1]} failed:\n{log.read_text(errors="replace")[-2000:]}')
    return seconds, usage.ru_maxrss / (1 << 20 if sys.platform == 'darwin' else 1 << 10)


def tool(name: str, *arguments: object) -> list[object]:
    """The command that runs one of this checkout's tools."""
    return [sys.executable, TOOLS / f'{name}.py', *arguments]


def time_commands(scratch: Path) -> list[list[str]]:
    """For each tool: its time and memory on the small input, and on the large one."""
    rows = [[command.split()[0]] for command in COMMANDS]
    for images in (IMAGES, 10 * IMAGES):
        (folder := scratch / f'commands_{images}').mkdir()
        for row, command in zip(rows, COMMANDS, strict=True):
            seconds, megabytes = run_command(tool(*command.format(images=images).split()), folder)
            row += [f'{seconds:.1f} s', f'{megabytes:.0f} MB']
            # `warp_dataset` refuses images that have a lens already.
            shutil.rmtree(folder / 'data/calibration_data', ignore_errors=True)
    return rows
