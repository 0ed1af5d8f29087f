"""Score `auto` against the fixed modes, on warped photos: `python -m benchmarks.auto_views -h`."""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

from mmcrrs.apis import Predictor, score_predictions, warp_dataset
from mmcrrs.cameras.attitude import Attitude
from mmcrrs.inference.model import Model
from mmcrrs.inference.writers.coco import JSON_NAME, CocoWriter
from mmcrrs.tables import format_table

from .remembering import remembering

POSES = dict(down=(90, 0, 3), tilted=(50, 0, 4), level=(25, 5, 1), upside_down=(25, 180, 1))
MODES = ('whole', 'tiles', 'ceiling', 'upright', 'auto')
FIELD_OF_VIEW = (50, 70)


def _warped(photos: Path, count: int, pose: str, folder: Path) -> Path:
    """The annotations of the first photos, as a camera with this pose sees them."""
    out = folder / f'{pose}_{count}'
    if not out.exists():
        content = json.loads(photos.read_text())
        images = content['images'][:count]
        ids = {image['id'] for image in images}
        own = [entry for entry in content['annotations'] if entry['image_id'] in ids]
        first = folder / 'val.json'
        first.write_text(json.dumps(dict(content, images=images, annotations=own)))
        source = photos.parent / 'images'
        warp_dataset(first, out, images=source, pose=POSES[pose], field_of_view=FIELD_OF_VIEW)
    return out / 'val.json'


def _score(model: Model, truth: Path, mode: str) -> str:
    """Only `upright` is told anything about the camera."""
    images = truth.parent / 'images'
    calibration = images / 'calibration.json' if mode == 'upright' else None
    predictor = Predictor(model, views=mode, calibration=calibration)
    chosen = Counter[tuple[str, Attitude]]()
    with tempfile.TemporaryDirectory() as scratch:
        writer = CocoWriter(Path(scratch), model.settings.classes, {})
        for result in predictor.stream(images):
            writer.write(result)
            chosen[result.mode, result.frame.attitude] += 1
        writer.close(True)
        if mode == 'auto':
            print(truth.parent.name, {f'{m}: {a}': n for (m, a), n in chosen.items()})
        return f'{score_predictions(Path(scratch, JSON_NAME), truth)["polygon/mAP"]:.3f}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('photos', type=Path, help="coco_street8's val.json")
    parser.add_argument('folder', type=Path, help='for the warped photos and what is found in them')
    parser.add_argument('--model', default='street')
    parser.add_argument('--count', type=int, default=100)
    parser.add_argument('--poses', nargs='+', choices=POSES, default=list(POSES))
    parser.add_argument('--modes', nargs='+', choices=MODES, default=MODES)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    model, rows = remembering(args.model, args.folder), []
    for pose in args.poses:
        truth = _warped(args.photos, args.count, pose, args.folder)
        rows.append([pose, *(_score(model, truth, mode) for mode in args.modes)])
    print(format_table(['AP', *args.modes], rows))


if __name__ == '__main__':
    main()
