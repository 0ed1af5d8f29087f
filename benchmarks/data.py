"""Opening a dataset, and the training pipeline."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmdet.registry import DATASETS, MODELS

from mmcrrs.apis import load_config
from mmcrrs.collector import collector_paused
from mmcrrs.data_tools.synthetic import write_dataset
from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.datasets.wrappers import records
from mmcrrs.engine.loaders import follow_head
from mmcrrs.geometry import star_to_polygon

from .shapes import HEIGHT, WIDTH, random_stars
from .timing import Contest

# No real file was at hand to count a polygon's vertices, so this is an assumption.
VERTICES = 40
OBJECT_TAGS = ('car', 'person', 'bicycle', 'car', 'truck', 'rider', 'car', 'traffic_light_red')
DISTINCT_FILES = 32


def scene(scratch: Path) -> Path:
    """The image file of one synthetic scene, in WoodScape's layout."""
    write_dataset(scratch / 'scene', images=1, workers=1)
    return next((scratch / 'scene/rgb_images').iterdir())


def _annotation(rng: np.random.Generator, objects: int, polygons: int) -> dict[str, Any]:
    rings = star_to_polygon(random_stars(rng, polygons, (WIDTH, HEIGHT), VERTICES)).round(2)
    states = {'occlusion': {'id': 'occluded-0-25', 'text': '0-25%'}}
    pieces = [
        dict(id=str(i), tags=['lane_marking'], segmentation=ring, z_order=i)
        | (dict(tags=[OBJECT_TAGS[i % 8]], states=states) if i < objects else {})
        for i, ring in enumerate(rings.tolist())
    ]
    return dict(image_width=WIDTH, image_height=HEIGHT, image_channels=3, annotation=pieces)


def _write_woodscape(scratch: Path, files: int, objects: int, polygons: int) -> Path:
    """Synthetic files in WoodScape's layout. Most are hard links, to spare the disk."""
    rng, root = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=scratch))
    scene(scratch)
    for folder in ('rgb_images', 'calibration_data', 'instance_annotations'):
        (root / folder).mkdir()
    for index in range(files):
        for folder, suffix in (('rgb_images', 'png'), ('calibration_data', 'json')):
            (source,) = (scratch / 'scene' / folder).iterdir()
            os.link(source, root / folder / f'{index:05}_FV.{suffix}')
        path = root / f'instance_annotations/{index:05}_FV.json'
        if index < DISTINCT_FILES:
            path.write_text(json.dumps({path.name: _annotation(rng, objects, polygons)}))
        else:
            os.link(path.with_name(f'{index % DISTINCT_FILES:05}_FV.json'), path)
    return root


def opening_contest(
    scratch: Path, files: int = 8234, objects: int = 16, pause_peer: bool = False
) -> Contest:
    """Ours also checks each image's header, reads its calibration, and repairs and clips.

    It pauses Python's garbage collector meanwhile. `pause_peer` gives the peer the same help.
    """
    root = _write_woodscape(scratch, files, objects, objects + 78)

    def peer() -> None:
        for path in sorted((root / 'instance_annotations').iterdir()):
            with open(path) as file:
                json.load(file)

    rival = collector_paused()(peer) if pause_peer else peer
    return Contest(lambda: WoodScapeDataset(data_root=str(root)), rival, files, 1)


def training_set(name: str, root: Path) -> Any:
    """A config's training samples, as its head wants them."""
    cfg = load_config(name, {'data_source.train.split': 'all'}, data_root=root)
    follow_head(cfg.train_dataloader, MODELS.build(cfg.model.bbox_head))
    return DATASETS.build(cfg.train_dataloader.dataset)


def pipeline_contest(scratch: Path, name: str, objects: int = 16) -> Contest:
    """A config's samples from 1280x966 PNG files after its first epoch, against decoding one."""
    dataset = training_set(name, _write_woodscape(scratch, DISTINCT_FILES, objects, objects))
    paths = [record['img_path'] for record in records(dataset)]

    def draw() -> None:
        np.random.seed(0)
        for index in range(len(dataset)):
            dataset[index]

    return Contest(draw, lambda: [cv2.imread(path) is None for path in paths], len(dataset), 9)
