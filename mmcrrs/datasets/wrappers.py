"""Working on a built dataset, whatever wraps it."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import Subset

from ..pixels import measure_bit_depth
from .base import Record
from .transforms import LoadImageFromFile


class Selection(Subset):
    """Some of a dataset's images, with what MMEngine asks of a dataset."""

    dataset: Any

    @property
    def metainfo(self) -> dict[str, Any]:
        return self.dataset.metainfo

    def get_data_info(self, index: int) -> Record:
        return self.dataset.get_data_info(self.indices[index])


def leaves(dataset: Any) -> list[Any]:
    """The datasets inside any wrappers."""
    inner = getattr(dataset, 'datasets', [dataset.dataset] if hasattr(dataset, 'dataset') else [])
    return [leaf for child in inner for leaf in leaves(child)] or [dataset]


def records(dataset: Any) -> Iterator[Record]:
    """Each image's record, before any transform."""
    return map(dataset.get_data_info, range(len(dataset)))


def settle_bit_depth(dataset: Any, bit_depth: int | None = None) -> int | None:
    """Make a dataset read its 16-bit images at one depth, and return that.

    It is the one that its pipeline states, or else this one, or else what the images use.
    """
    steps = (step for leaf in leaves(dataset) for step in leaf.pipeline.transforms)
    readers = [step for step in steps if isinstance(step, LoadImageFromFile)]
    bit_depth = next((reader.bit_depth for reader in readers if reader.bit_depth), bit_depth)
    if readers and bit_depth is None:
        paths = [record['img_path'] for leaf in leaves(dataset) for record in records(leaf)]
        bit_depth = measure_bit_depth(paths)
    for reader in readers:
        reader.bit_depth = reader.bit_depth or bit_depth
    return bit_depth
