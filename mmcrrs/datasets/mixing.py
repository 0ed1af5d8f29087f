"""The dataset wrapper that mosaic needs."""

from collections import deque
from typing import Any

import numpy as np
from mmdet import datasets
from mmdet.registry import DATASETS
from torch.utils.data import Subset

from ..errors import InputError
from .base import PolygonDataset
from .pixel_cache import RECENT_BYTES, RECENT_IMAGES
from .wrappers import leaves

# A process starts with this many images to mix in.
FIRST_PARTNERS = 8
# It mixes in this share of the images that it could keep in memory. With more than three quarters,
# decoding one that had been dropped would drop others in turn.
SHARE = 2 / 3


@DATASETS.register_module(force=True)
class MultiImageMixDataset(datasets.MultiImageMixDataset):
    """Takes the name of MMDetection's, and is that around any dataset but this project's.

    The stock one copies every image before every step. This one copies none, and mixes a sample
    with the latest ones of its process, so that it decodes one file at most.

    Attributes:
        recent: their indices. With None, any image is mixed in.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_stock = not all(isinstance(leaf, PolygonDataset) for leaf in leaves(self))
        self.recent: deque[int] | None = deque(maxlen=round(SHARE * RECENT_IMAGES))

    def _partners(self, image: np.ndarray) -> Any:
        if self.recent is None:
            return self.dataset
        if not self.recent:
            self.recent.extend(np.random.permutation(len(self))[:FIRST_PARTNERS].tolist())
        most = max(FIRST_PARTNERS, int(SHARE * RECENT_BYTES / image.nbytes))
        return Subset(self.dataset, list(self.recent)[-most:])

    def _attempt(self, index: int) -> dict[str, Any] | None:
        results = self.dataset[index]
        for step, name in zip(self.pipeline, self.pipeline_types, strict=True):
            if results is None or name in (self._skip_type_keys or ()):
                continue
            if hasattr(step, 'get_indexes'):
                partners = self._partners(results['img'])
                chosen = np.atleast_1d(step.get_indexes(partners)).tolist()
                results['mix_results'] = [partners[i] for i in chosen]
                parts = results, *results['mix_results']
                results['unlabelled'] = {c for part in parts for c in part.get('unlabelled', ())}
            if (results := step(results)) is not None:
                results.pop('mix_results', None)
        return results

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self._is_stock:
            return super().__getitem__(index)
        for _ in range(self.max_refetch):
            if (results := self._attempt(index)) is not None:
                if self.recent:
                    self.recent.append(index)
                return results
        raise InputError(
            f'{self.get_data_info(index)["img_path"]}: a step of the training pipeline dropped '
            f'this image {self.max_refetch} times in a row'
        )
