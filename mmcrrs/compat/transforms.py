"""Naming the transform that a user must change. MMCV does not say which one failed."""

from typing import Any

from mmcv.transforms import BaseTransform

from ..errors import InputError


class Unsuitable(InputError):
    """The running transform does not suit the data. The message goes on from its name."""

    def __str__(self) -> str:
        return f'a step of the pipeline {self.args[0]}'


def _call(self: BaseTransform, results: dict[str, Any]) -> Any:
    try:
        return self.transform(results)
    except Unsuitable as error:
        raise InputError(f'the transform {type(self).__name__} {error.args[0]}') from error


def name_transforms() -> None:
    """Make every transform put its name to an `Unsuitable` error."""
    BaseTransform.__call__ = _call
