"""Pipelines read pixels by the same rule as everything else."""

from typing import Any

import numpy as np
from mmcv import transforms
from mmdet.registry import TRANSFORMS

from ...errors import require_count
from ...pixels import read_image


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

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        path = results['img_path']
        remote = self.backend_args or self.file_client_args or '://' in str(path)
        if remote or self.ignore_empty or self.color_type != 'color':
            return super().transform(results)
        image = read_image(path, self.bit_depth)
        results['img'] = image.astype(np.float32) if self.to_float32 else image
        results['img_shape'] = results['ori_shape'] = image.shape[:2]
        return results
