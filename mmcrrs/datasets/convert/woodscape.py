"""WoodScape, read by its own dataset class so that both score alike."""

from pathlib import Path

from ...pairing import list_files
from ..coco import IGNORE_CLASS
from ..records import NO_CLASS, read_instances
from ..woodscape import WoodScapeDataset, _blocks
from .encoding import encode_outline
from .source import Sample, Source


def _by_name(folder: Path) -> dict[str, Path]:
    files = list_files(folder, ('.json',)) if folder.is_dir() else []
    return {path.stem.lower(): path for path in files}


def read_woodscape(folder: Path) -> Source:
    """The default classes, with each image's ignore regions, camera and calibration file."""
    dataset = WoodScapeDataset(data_root=str(folder), strict=False, lazy_init=True)
    records, found = dataset.load_data_list(), dataset.findings
    source = Source(classes=list(dataset.metainfo['classes']), errors=found.errors)
    source.remark('shape with no area inside its image, left out', found.dropped)
    for note, count in found.notes.items():
        source.remark(note, [''] * count)
    names = {NO_CLASS: IGNORE_CLASS, **dict(enumerate(source.classes))}
    lenses = _by_name(folder / 'calibration_data')
    origins = _by_name(folder / 'instance_annotations')
    images = [Path(record['img_path']) for record in records]
    groups = _blocks([image.stem for image in images], dataset.val_ratio)
    for record, image, group in zip(records, images, groups, strict=True):
        size, key = (record['width'], record['height']), image.stem.lower()
        outlines, labels, _ = read_instances(record['instances'])
        objects = [
            (names[label], encode_outline(outline, size))
            for outline, label in zip(outlines, labels.tolist(), strict=True)
        ]
        extras = dict(group=group, camera=record.get('camera'), calibration=lenses.get(key))
        extras = {name: value for name, value in extras.items() if value is not None}
        source.samples.append(Sample(image, size, objects, extras, origins[key]))
    return source
