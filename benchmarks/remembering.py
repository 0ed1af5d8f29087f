"""A model that computes each picture once, for benchmarks that compare many modes of views."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmcrrs.detections import Detections
from mmcrrs.files import atomic_path
from mmcrrs.inference.model import Model, Network, load_model
from mmcrrs.likeness import file_digest


class _Remembering:
    def __init__(self, network: Network, folder: Path) -> None:
        self.network, self.folder = network, folder

    def _one(self, picture: np.ndarray, least: float) -> Detections:
        key = hashlib.sha256(picture.tobytes() + repr((picture.shape, least)).encode())
        if not (path := self.folder / f'{key.hexdigest()}.npz').exists():
            (found,) = self.network.candidates([picture], least)
            with atomic_path(path) as partial, partial.open('wb') as file:
                np.savez(file, **found.columns())
        with np.load(path) as columns:
            return Detections(**columns)

    def candidates(self, pictures: Sequence[np.ndarray], least: float) -> list[Detections]:
        return [self._one(picture, least) for picture in pictures]


def remembering(name: str, folder: Path) -> Model:
    """The model of this name. What it finds is kept in a folder, so a stopped run loses nothing."""
    model = load_model(name)
    assert model.path
    return replace(model, network=_Remembering(model.network, folder / file_digest(model.path)))
