"""Pipelines read pixels by the same rule as everything else."""

from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from mmcv import transforms
from mmdet.datasets.transforms import LoadAnnotations, Resize
from mmdet.registry import TRANSFORMS
from mmengine.dataset import Compose

from ...errors import require_count
from ...pixels import read_image
from ..pixel_cache import PixelCache, Pixels
from .outlines import LoadOutlines, Results

_LABEL_STEPS = (LoadOutlines, LoadAnnotations)


@TRANSFORMS.register_module()
class LoadImageFromFile(transforms.LoadImageFromFile):
    """Takes the name of mmcv's, which passes a damaged JPEG and leaves 12-bit images nearly black.

    Args:
        bit_depth: the bits that 16-bit files really use. The runner measures it on the whole set.
            Without it, each image is measured by itself.
        **kwargs: as for mmcv's, which still reads other colour types and remote files.
    """

    def __init__(self, *args: Any, bit_depth: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if bit_depth is not None:
            require_count('bit_depth', bit_depth, 8, 16)
        self.bit_depth = bit_depth
        self.cache: PixelCache | None = None
        self._steps: list[Any] = []

    def use_cache(self, cache: PixelCache, later: list[Any]) -> list[Any]:
        """Cache the pixels and, if a fixed `Resize` is the next step to change them, cache those.

        The `later` steps up to that one are then run from here. The others are returned.
        """
        self.cache = cache
        passive = len(list(takewhile(lambda step: type(step) in _LABEL_STEPS, later)))
        resize: Any = later[passive] if passive < len(later) else None
        if type(resize) is Resize and resize.scale and not self.to_float32:
            self._steps = later[: passive + 1]
        return later[len(self._steps) :]

    def _decode(self, path: str) -> Pixels:
        image = read_image(path, self.bit_depth)
        resized = self._steps[-1](dict(img=image))['img'] if self._steps else image
        return Pixels(resized, image.shape[:2])

    def transform(self, results: Results) -> Results | None:
        path = results['img_path']
        remote = self.backend_args or self.file_client_args or '://' in str(path)
        if remote or self.ignore_empty or self.color_type != 'color':
            return Compose([super().transform, *self._steps])(results)
        decode, settings = partial(self._decode, path), (self.bit_depth, repr(self._steps[-1:]))
        image, (height, width) = self.cache(path, settings, decode) if self.cache else decode()
        results.update(ori_shape=(height, width), img_shape=image.shape[:2])
        if self._steps:  # Without an image, `Resize` moves the labels by this factor.
            results['scale_factor'] = image.shape[1] / width, image.shape[0] / height
            results['keep_ratio'] = self._steps[-1].keep_ratio
            results.pop('img', None)
            results = Compose(self._steps)(results)
        results['img'] = image.astype(np.float32) if self.to_float32 else image
        return results
