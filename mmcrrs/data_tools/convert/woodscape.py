"""WoodScape, read by its own dataset class so that both score alike."""

from pathlib import Path

from ...datasets.coco_encoding import encode_outline
from ...datasets.coco_file import IGNORE_CLASS
from ...datasets.records import NO_CLASS, read_instances
from ...datasets.woodscape import WoodScapeDataset, find_frames
from ...pairing import Finder, fold
from .source import Options, Sample, Source
from .woodscape_boxes import FOLDER, read_woodscape_boxes


def read_woodscape(folder: Path, options: Options) -> Source:
    """The default classes, with each image's ignore regions, camera and calibration file.

    The boxes are read instead if the download has nothing else, or if `folder` is theirs.
    """
    root, find = folder.absolute(), Finder().find
    while fold(root.name) == FOLDER:
        root = root.parent
    if root != folder.absolute() or (find(root, FOLDER) and not find(root, 'instance_annotations')):
        return read_woodscape_boxes(root, options)
    dataset = WoodScapeDataset(data_root=str(folder), stretched=True, strict=False, lazy_init=True)
    records, found = dataset.load_data_list(), dataset.findings
    source = Source(classes=list(dataset.metainfo['classes']), errors=found.errors)
    source.remark('shape with no area inside its image, left out', found.dropped)
    for note, count in found.notes.items():
        source.remark(note, [''] * count)
    names = {NO_CLASS: IGNORE_CLASS, **dict(enumerate(source.classes))}
    frames = find_frames(folder)
    for record in records:
        image = Path(record['img_path'])
        size, key = (record['width'], record['height']), fold(image.stem)
        outlines, labels, _ = read_instances(record['instances'])
        objects = [
            (names[label], encode_outline(outline, size))
            for outline, label in zip(outlines, labels.tolist(), strict=True)
        ]
        extras = dict(camera=record.get('camera'), calibration=frames.calibrations.get(key))
        extras = {name: value for name, value in extras.items() if value is not None}
        source.samples.append(Sample(image, size, objects, extras, frames.annotations[key]))
    return source
