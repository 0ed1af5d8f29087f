"""What `tools/score_predictions.py` does."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS, METRICS
from mmengine import Config, DefaultScope
from mmengine.logging import print_log

from ..config.loading import load_config
from ..config.walking import nested_dicts
from ..datasets.coco import CocoPolygonDataset
from ..datasets.coco_file import IGNORE_CLASS, CocoFile, stated_size
from ..datasets.splits import Start, refuse_seeded, splitting_for
from ..datasets.woodscape import WoodScapeDataset
from ..errors import InputError, naming
from .metric import PolygonMetric
from .saved import read_predictions, score_file
from .tracks import CocoTracks, format_scores, score_against_mot, track_of

# Packing the records serves loader workers, and runs the garbage collector, which is slow.
_ONE_READING: dict[str, Any] = dict(test_mode=True, serialize_data=False)
_OWN_FILES = 'Predictions by mmcrrs'


class _CocoAnnotations(CocoPolygonDataset):
    """Scoring needs no pixels, so the images need not be there."""

    def _locate(self, file: CocoFile) -> list[Path]:
        folder = file.find_folder(file.likely_folders()) or file.path.parent
        self.data_prefix = dict(img=str(folder))  # Calibrations are found from there too.
        return [folder / name for name in file.file_names]

    def _size(self, path: Path, image: dict[str, Any]) -> tuple[int, int]:
        return stated_size(image)


def _from_coco(path: Path, classes: Sequence[str] | None) -> CocoPolygonDataset:
    classes = classes or [
        n for n in dict.fromkeys(CocoFile(path).names.values()) if n != IGNORE_CLASS
    ]
    return _CocoAnnotations(ann_file=str(path), metainfo=dict(classes=classes), **_ONE_READING)


def _from_config(cfg: Config, found: CocoFile, trained: bool) -> tuple[Any, list[PolygonMetric]]:
    """The config's test set as `test.py` would make it for this model, and its `PolygonMetric`s."""
    if not cfg.get('test_dataloader'):
        raise InputError(f'{cfg.filename}: it has no test_dataloader')
    info = found.content['info']
    # The files of 0.1.0 do not have the key.
    unlisted = info.get('legacy_split', str(info.get('description')).startswith(_OWN_FILES))
    if unlisted and not trained:
        refuse_seeded(nested_dicts(cfg.test_dataloader), '--score-trained')
    seen = {str(i.get('digest')) for i in found.images if i.get('trained_on') and not trained}
    metrics = [m for m in nested_dicts(cfg.test_evaluator) if m.get('type') == 'PolygonMetric']
    rays = cfg.model.get('bbox_head', {}).get('num_rays')
    with DefaultScope.overwrite_default_scope('mmdet'), splitting_for(Start(seen)):
        built = [METRICS.build({'num_rays': rays, **metric}) for metric in metrics]
        return DATASETS.build(cfg.test_dataloader.dataset), built


def _coco_file(truth: Path, cfg: Config) -> Path | None:
    """The truth's own COCO file, if it has one."""
    if not cfg:
        return truth if truth.is_file() else None
    dataset = (cfg.get('test_dataloader') or {}).get('dataset', {})
    is_coco = dataset.get('type') == 'CocoPolygonDataset'
    return Path(dataset.get('data_root') or '', dataset['ann_file']) if is_coco else None


def _tracks(found: CocoFile, truth: Path | None, classes: Sequence[str]) -> CocoTracks | None:
    """What scores the tracks, if both files have ids."""
    if truth and any('track_id' in entry for entry in found.annotations):
        file = CocoFile(truth)
        with naming(truth):
            if any(track_of(entry) is not None for entry in file.annotations):
                return CocoTracks(file, classes)
    return None


def _logged(scores: dict[str, float]) -> dict[str, float]:
    print_log(f'Tracks:\n{format_scores(scores)}', 'current')
    return scores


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
    score_trained: bool = False,
) -> dict[str, float]:
    """The polygon mAP of a predictions file, under `test.py`'s keys, and its HOTA and IDF1.

    Those are under `tracks/`, and need ids in both files.

    Args:
        predictions: a COCO-format file with scores, or a COCO results list.
        truth: a COCO file, a WoodScape folder, or a config for its test set and its metrics. Or a
            MOTChallenge `.txt` file, which gives no mAP, and may also be what `predictions` is.
        classes: score only these classes of a file or a folder.
        data_root: the folder of a config's dataset.
        ids_from: the COCO file that a results list's ids refer to, if that is not the truth.
        only_listed: score only the annotated images that the predictions list.
        by_name: pair images by their file names alone, whatever their folders and content.
        rename: for some predicted classes, their names in the truth.
        score_trained: also score the images that the model was trained on.
    """
    truth = Path(truth)
    metrics: list[PolygonMetric] = []
    is_config = truth.suffix.lower() == '.py'
    if classes if is_config else data_root:
        raise InputError('--data-root goes with a config, and --classes with a file or a folder')
    if truth.suffix.lower() == '.txt':
        return _logged(score_against_mot(Path(predictions), truth, classes, only_listed))
    cfg = load_config(truth, data_root=data_root) if is_config else Config()
    found = read_predictions(predictions, ids_from or _coco_file(truth, cfg))
    trained = score_trained or bool(cfg.get('score_trained'))
    if is_config:
        dataset, metrics = _from_config(cfg, found, trained)
    elif truth.is_dir():
        metainfo = dict(classes=classes) if classes else None
        dataset = WoodScapeDataset(data_root=str(truth), metainfo=metainfo, **_ONE_READING)
    else:
        dataset = _from_coco(truth, classes)
    options = dict(only_listed=only_listed, by_name=by_name, score_trained=trained)
    tracks = _tracks(found, _coco_file(truth, cfg), dataset.metainfo['classes'])
    each = tracks.add if tracks else None
    scores = score_file(found, dataset, metrics, **options, rename=rename, each=each)
    return scores | _logged(tracks.metric.scores()) if tracks else scores
