"""What `tools/score_predictions.py` does."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS, METRICS
from mmengine import Config, DefaultScope
from mmengine.logging import print_log

from ..checkpoints.history import is_seeded
from ..config.loading import load_config
from ..config.walking import nested_dicts
from ..datasets import CocoPolygonDataset, WoodScapeDataset
from ..datasets.coco_file import IGNORE_CLASS, CocoFile, stated_size
from ..errors import InputError
from .metric import PolygonMetric
from .saved import read_predictions, score_file

# Packing the records serves loader workers, and runs the garbage collector, which is slow.
_ONE_READING: dict[str, Any] = dict(test_mode=True, serialize_data=False)


class _CocoAnnotations(CocoPolygonDataset):
    """Scoring needs no pixels, so the images need not be there."""

    def _locate(self, file: CocoFile) -> list[Path]:
        folder = file.find_folder(file.likely_folders()) or file.path.parent
        return [folder / name for name in file.file_names]

    def _size(self, path: Path, image: dict[str, Any]) -> tuple[int, int]:
        return stated_size(image)


def _from_coco(path: Path, classes: Sequence[str] | None) -> CocoPolygonDataset:
    classes = classes or [
        n for n in dict.fromkeys(CocoFile(path).names.values()) if n != IGNORE_CLASS
    ]
    return _CocoAnnotations(ann_file=str(path), metainfo=dict(classes=classes), **_ONE_READING)


def _follow_legacy_split(cfg: Config, info: Mapping[str, Any]) -> None:
    """Take 0.1.0's split for the predictions of a model that was trained on it."""
    from_legacy = str(info.get('description')).startswith('Predictions by mmcrrs')
    if not cfg.get('legacy_split', info.get('legacy_split', from_legacy)):
        return
    for dataset in filter(is_seeded, nested_dicts(cfg.test_dataloader)):
        dataset['legacy_split'] = True
        print_log(
            "The split is mmcrrs 0.1.0's, as the model is from that release. That keeps its "
            'training images out only if the data, val_ratio and seed are still the same.',
            'current',
            logging.WARNING,
        )


def _from_config(cfg: Config, info: Mapping[str, Any]) -> tuple[Any, list[PolygonMetric]]:
    """The config's test set, and its `PolygonMetric`s."""
    if not cfg.get('test_dataloader'):
        raise InputError(f'{cfg.filename}: it has no test_dataloader')
    _follow_legacy_split(cfg, info)
    metrics = [m for m in nested_dicts(cfg.test_evaluator) if m.get('type') == 'PolygonMetric']
    rays = cfg.model.get('bbox_head', {}).get('num_rays')
    with DefaultScope.overwrite_default_scope('mmdet'):
        built = [METRICS.build({'num_rays': rays, **metric}) for metric in metrics]
        return DATASETS.build(cfg.test_dataloader.dataset), built


def _coco_file(truth: Path, cfg: Config) -> Path | None:
    """The truth's own COCO file, if it has one."""
    if not cfg:
        return truth if truth.is_file() else None
    dataset = (cfg.get('test_dataloader') or {}).get('dataset', {})
    is_coco = dataset.get('type') == 'CocoPolygonDataset'
    return Path(dataset.get('data_root') or '', dataset['ann_file']) if is_coco else None


def score_predictions(
    predictions: str | Path,
    truth: str | Path,
    *,
    classes: Sequence[str] | None = None,
    data_root: str | Path | None = None,
    ids_from: str | Path | None = None,
    only_listed: bool = False,
    by_name: bool = False,
    rename: Mapping[str, str] | None = None,
) -> dict[str, float]:
    """The polygon mAP of a predictions file, under `test.py`'s keys.

    Args:
        predictions: a COCO-format file with scores, or a COCO results list.
        truth: a COCO file, a WoodScape folder, or a config for its test set and its metrics.
        classes: score only these classes of a file or a folder.
        data_root: the folder of a config's dataset.
        ids_from: the COCO file that a results list's ids refer to, if that is not the truth.
        only_listed: score only the annotated images that the predictions list.
        by_name: pair images by their file names alone, whatever their folders and content.
        rename: for some predicted classes, their names in the truth.
    """
    truth = Path(truth)
    metrics: list[PolygonMetric] = []
    is_config = truth.suffix.lower() == '.py'
    if classes if is_config else data_root:
        raise InputError('--data-root goes with a config, and --classes with a file or a folder')
    cfg = load_config(truth, data_root=data_root) if is_config else Config()
    found = read_predictions(predictions, ids_from or _coco_file(truth, cfg))
    if is_config:
        dataset, metrics = _from_config(cfg, found.content['info'])
    elif truth.is_dir():
        metainfo = dict(classes=classes) if classes else None
        dataset = WoodScapeDataset(data_root=str(truth), metainfo=metainfo, **_ONE_READING)
    else:
        dataset = _from_coco(truth, classes)
    # A file or a folder is scored whole, since it makes no claim to be a validation set.
    trained = not is_config or bool(cfg.get('score_trained'))
    options = dict(only_listed=only_listed, by_name=by_name, score_trained=trained)
    return score_file(found, dataset, metrics, **options, rename=rename)
