"""Predictions as a COCO-format file, written as they come so that memory stays flat."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import shapely
from mmengine.structures import InstanceData

from ..files import atomic_path
from ..geometry.rings import untangle

# Coarser rounding moves some IoUs across a threshold, and the file would not score as the model.
DECIMALS = 4


class PredictionWriter:
    """Appends to two open JSON lists. Ids count from 1, as annotation tools expect."""

    def __init__(self, images: IO[str], annotations: IO[str]) -> None:
        self._images, self._annotations = images, annotations
        self.num_images = self.num_annotations = 0

    def add(self, image: Mapping[str, Any], pred: InstanceData) -> None:
        """Record an image, given its `file_name`, `width` and `height`, with its detections."""
        self.num_images += 1
        self._append(self._images, {'id': self.num_images, **image})
        polygons = untangle(pred.polygons.cpu().double().round(decimals=DECIMALS).numpy())
        areas = shapely.area(shapely.polygons(polygons)).round(DECIMALS).tolist()
        columns = polygons, areas, pred.scores.tolist(), pred.labels.tolist()
        for index, (polygon, area, score, label) in enumerate(zip(*columns, strict=True)):
            self.num_annotations += 1
            low, high = polygon.min(0), polygon.max(0)
            annotation = {
                'id': self.num_annotations,
                'image_id': self.num_images,
                'category_id': label + 1,
                'score': score,
                'bbox': [*low.tolist(), *(high - low).round(DECIMALS).tolist()],
                'area': area,
                'iscrowd': 0,
                'segmentation': [polygon.ravel().tolist()],
            }
            if 'contacts' in pred:
                contact = pred.contacts[index].double().round(decimals=3)
                annotation['contact'] = None if contact.isnan().any() else contact.tolist()
            self._append(self._annotations, annotation)

    @staticmethod
    def _append(file: IO[str], entry: Mapping[str, Any]) -> None:
        file.write((',\n' if entry['id'] > 1 else '\n') + json.dumps(entry, separators=(',', ':')))


@contextmanager
def prediction_file(
    path: Path, classes: Sequence[str], info: Mapping[str, Any]
) -> Iterator[PredictionWriter]:
    """A writer whose file appears only if the block succeeds.

    The text is ASCII with escapes, since pycocotools opens it in the locale's encoding.
    """
    categories = [dict(id=i, name=name, supercategory='') for i, name in enumerate(classes, 1)]
    with (
        atomic_path(path) as partial,
        open(partial, 'w', encoding='ascii') as file,
        tempfile.TemporaryFile('w+', encoding='ascii', dir=path.parent) as images,
    ):
        file.write(f'{{"info": {json.dumps(info)},\n"licenses": [],\n')
        file.write(f'"categories": {json.dumps(categories)},\n"annotations": [')
        yield PredictionWriter(images, file)
        file.write('\n],\n"images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
        file.write('\n]}\n')
