"""Giving a training a folder in which it can replace no other run's files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from ..checkpoints.work_dir import claim_folder, holds_a_run
from ..errors import InputError


@contextmanager
def own_folder(runner: Runner, resumed: str | None) -> Iterator[Path]:
    """Hold the folder, the same on every rank, for a run that resumes this checkpoint or is new."""
    with ExitStack() as held:
        chosen = [Path()]
        if is_main_process():
            chosen = [held.enter_context(claim_folder(runner.work_dir, resumed))]
        broadcast_object_list(chosen)
        folder = chosen[0]
        if folder != Path(runner.work_dir):
            runner.logger.info(
                f'{runner.work_dir} holds an earlier run. This one saves to {folder}.'
            )
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook) and hook.out_dir not in (None, str(folder)):
                target = Path(hook.out_dir, folder.name)
                if holds_a_run(target) and not holds_a_run(folder):
                    raise InputError(f'{target} holds an earlier run: choose another out_dir')
        yield folder
