"""What `tools/score_predictions.py` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS, METRICS
from mmengine import DefaultScope

from ..datasets import CocoPolygonDataset, WoodScapeDataset
from ..engine.switches import nested_dicts
from ..errors import InputError, naming
from ..evaluation.metric import PolygonMetric
from ..evaluation.saved import score_file
from ..files import read_json
from ..pixels import check_image_size
from .running import load_config


class _CocoAnnotations(CocoPolygonDataset):
    """Scoring needs no pixels, so the images need not be there."""

    def _size(self, path: Path, image: dict[str, Any]) -> tuple[int, int]:
        check_image_size(image['width'], image['height'])
        return image['width'], image['height']


def _from_coco(path: Path, classes: Sequence[str] | None) -> CocoPolygonDataset:
    if not classes:
        content = read_json(path)
        with naming(path):
            classes = list(dict.fromkeys(category['name'] for category in content['categories']))
    return _CocoAnnotations(ann_file=str(path), metainfo=dict(classes=classes), test_mode=True)


def _from_config(path: Path, data_root: str | Path | None) -> tuple[Any, list[PolygonMetric]]:
    """The config's test set, and its `PolygonMetric`s."""
    cfg = load_config(path, data_root=data_root)
    if not cfg.get('test_dataloader'):
        raise InputError(f'{path}: it has no test_dataloader')
    metrics = [m for m in nested_dicts(cfg.test_evaluator) if m.get('type') == 'PolygonMetric']
    rays = cfg.model.get('bbox_head', {}).get('num_rays')
    with DefaultScope.overwrite_default_scope('mmdet'):
        built = [METRICS.build({'num_rays': rays, **metric}) for metric in metrics]
        return DATASETS.build(cfg.test_dataloader.dataset), built


def score_predictions(
    predictions: str | Path,
    truth: str | Path,
    *,
    classes: Sequence[str] | None = None,
    data_root: str | Path | None = None,
    ids_from: str | Path | None = None,
    only_listed: bool = False,
) -> dict[str, float]:
    """The polygon mAP of a predictions file, under `test.py`'s keys. See `score_file`.

    Args:
        predictions: a COCO-format file with scores, or a COCO results list.
        truth: a COCO file, a WoodScape folder, or a config for its test set and its metrics.
        classes: score only these classes of a file or a folder.
        data_root: the folder of a config's dataset.
        ids_from: the COCO file that a results list's ids refer to, if that is not the truth.
        only_listed: score only the annotated images that the predictions list.
    """
    truth = Path(truth)
    metrics: list[PolygonMetric] = []
    is_config = truth.suffix.lower() == '.py'
    if classes if is_config else data_root:
        raise InputError('--data-root goes with a config, and --classes with a file or a folder')
    if is_config:
        dataset, metrics = _from_config(truth, data_root)
    elif truth.is_dir():
        metainfo = dict(classes=classes) if classes else None
        dataset = WoodScapeDataset(data_root=str(truth), metainfo=metainfo, test_mode=True)
    else:
        dataset = _from_coco(truth, classes)
    if ids_from is None and isinstance(dataset, CocoPolygonDataset):
        ids_from = dataset.ann_file
    return score_file(predictions, dataset, metrics, ids_from, only_listed)
