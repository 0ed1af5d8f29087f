"""How well and how fast objects are tracked and counted: `python -m benchmarks.tracking -h`."""

import argparse
import collections
import json
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
import shapely.affinity

from mmcrrs.apis import PolygonInferencer, run_prediction
from mmcrrs.datasets.boxes import Box
from mmcrrs.detections import Detections
from mmcrrs.evaluation.identity import Comparison, track_scores
from mmcrrs.evaluation.tracks import Objects, TrackMetric, all_iou, score_against_mot
from mmcrrs.inference.results import Frame, Result
from mmcrrs.inference.writers.coco import PredictionLog
from mmcrrs.tables import format_table
from mmcrrs.tracking.counting import Counter
from mmcrrs.tracking.hindsight import in_hindsight
from mmcrrs.tracking.mot import read_mot
from mmcrrs.tracking.regions import Region, Regions
from mmcrrs.tracking.saved import track_file
from mmcrrs.tracking.tracker import Tracker

FPS = 10
# In shares of the picture's width and height: three lines down it, and two across.
PETS_LINES = [((x, 0), (x, 1)) for x in (0.3, 0.5, 0.7)] + [((0, y), (1, y)) for y in (0.45, 0.6)]
Row = tuple[str, str]


def _rotated(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each frame's scores or ids, and rings, from rows of frame, that, x, y, w, h and degrees."""
    table = np.loadtxt(path, delimiter=',', skiprows=1)
    rings = np.array([Box(*row).corners for row in table[:, 2:].tolist()])
    frames = (table[:, 0] == frame for frame in range(int(table[:, 0].max()) + 1))
    return [(table[own, 1], rings[own]) for own in frames]


def _result(index: int, scores: np.ndarray, rings: np.ndarray, fps: float = FPS) -> Result:
    found = Detections(rings, scores, np.zeros(len(rings), int), classes=('person',))
    return Result(Frame(None, (2000, 2000), index / fps, index), found)


def _compare(results: Iterable[Result], truth: list[tuple[np.ndarray, np.ndarray]]) -> Comparison:
    metric = TrackMetric()
    for result in results:
        (ids, rings), found = truth[result.frame.index or 0], result.detections
        assert found.track_ids is not None
        tracked, every = found.track_ids > 0, np.ones(len(ids), bool)
        objects = Objects(found.polygons[tracked], found.track_ids[tracked].tolist())
        iou = all_iou(rings, objects.rings, [None] * len(ids))
        metric.add(Objects(rings, ids.tolist()), objects, iou, every, ~every)
    return metric.comparison()


def ceilings(folder: Path) -> Iterator[Row]:
    """The scores on all NAME.found.csv.gz, against NAME.truth.csv.gz."""
    runs, rng = collections.defaultdict(list), np.random.default_rng(0)
    for path in sorted(folder.glob('*.found.csv.gz')):
        truth = _rotated(path.with_name(path.name.replace('.found.', '.truth.')))
        frames = [_result(i, *own) for i, own in enumerate(_rotated(path)[: len(truth)])]
        for name, results in {
            'live': map(Tracker(), frames),
            'in hindsight': in_hindsight(frames),
            'live, every fifth frame': map(Tracker(), frames[::5]),
            'live, half dropped at random': map(
                Tracker(), (f for f in frames if rng.random() < 0.5)
            ),
        }.items():
            runs[name].append(_compare(results, truth))
    for name, videos in runs.items():
        scores, ids = track_scores(videos), sum(len(set(own.found_ids)) for own in videos)
        yield (
            f'Ceilings, {name}',
            f'HOTA {scores["HOTA"]:.3f}, IDF1 {scores["IDF1"]:.3f}, {ids} ids',
        )


def _crossings(results: Iterable[Result], lines: Iterable[object]) -> collections.Counter:
    regions = [Region(str(n), shapely.LineString(line)) for n, line in enumerate(lines)]
    counter, last = None, None
    for result in results:
        size = result.frame.size
        scaled = (
            Region(n, shapely.affinity.scale(line, *size, origin=(0, 0))) for n, line in regions
        )
        counter = counter or Counter(Regions(tuple(scaled)))
        last = counter(result).extras['counts']
    assert last
    return last.totals + collections.Counter(event[3:] for event in last.pending)


def _from_pixels(video: Path, out: Path, classes: list[str] | None) -> list[Result]:
    if not (out / 'predictions.json').exists():
        run_prediction(PolygonInferencer('street', track=True), video, out, pictures=False)
    log = PredictionLog(out)
    results = list(log.results(len(log)))
    if classes is None:
        return results
    return [
        replace(r, detections=r.detections[np.isin(r.detections.names, classes)]) for r in results
    ]


def pets(folder: Path, out: Path) -> Iterator[Row]:
    """`street` with tracking on PETS 2009 S2L1. True crossings are those of each box's bottom."""
    results = _from_pixels(folder / 'pets.avi', out / 'pets', ['person'])
    scores = score_against_mot(out / 'pets/predictions.json', folder / 'pets.txt', None, False)
    yield 'PETS, live', f'HOTA {scores["tracks/HOTA"]:.3f}, IDF1 {scores["tracks/IDF1"]:.3f}'
    table, true = read_mot(folder / 'pets.txt'), []
    for result in results:
        rows = table[(table[:, 0] == (result.frame.index or 0) + 1) & (table[:, 6] != 0)]
        corners = rows[:, None, 2:4] + rows[:, None, 4:6] * [(0, 0), (1, 0), (1, 1), (0, 1)]
        found = _result(0, np.ones(len(rows)), corners).detections
        true.append(replace(result, detections=replace(found, track_ids=rows[:, 1].astype(int))))
    ours, theirs = _crossings(results, PETS_LINES), _crossings(true, PETS_LINES)
    wrong = (ours - theirs).total() + (theirs - ours).total()
    yield 'PETS, five lines', f'{ours.total()} of {theirs.total()}; {wrong} off by line and way'


def car_park(folder: Path, out: Path) -> Iterator[Row]:
    """`street`'s crossings of the middle row, of any class."""
    counts = _crossings(
        _from_pixels(folder / 'car_park.mp4', out / 'cars', None), [[(0, 0.5), (1, 0.5)]]
    )
    yield 'Car park', f'{counts["0", "up"]} up, {counts["0", "down"]} down'


def _walkers(count: int, frames: int, vertices: int) -> Iterator[Result]:
    """Synthetic ellipses that wander. Now and then one is missed, or gives way to a new one."""
    rng, turns = np.random.default_rng(0), np.arange(vertices) * 2 * np.pi / vertices
    ring, room = np.c_[15 * np.cos(turns), 40 * np.sin(turns)], 130 * count**0.5
    places, speeds = rng.uniform(0, room, (count, 2)), np.zeros((count, 2))
    for index in range(frames):
        speeds = 0.95 * speeds + rng.normal(0, 1, speeds.shape)
        places = np.where(rng.random((count, 1)) < 0.002, rng.uniform(0, room, 2), places + speeds)
        places = np.abs(room - np.abs(room - places))
        seen = places[rng.random(count) < 0.95]
        yield _result(index, rng.uniform(0.5, 1, len(seen)), seen[:, None] + ring)


def speed() -> Iterator[Row]:
    """CPU time for polygons of 48 vertices, as `street` gives, without pixels and with."""
    image = np.random.default_rng(0).integers(0, 256, (2000, 2000, 3), np.uint8)
    for count in (20, 200):
        times = []
        for pixels in (None, image):
            tracker = Tracker()
            frames = [
                replace(r, frame=replace(r.frame, image=pixels)) for r in _walkers(count, 700, 48)
            ]
            collections.deque(map(tracker, frames[:400]), 0)  # Lost tracks have piled up by then.
            start = time.process_time()
            collections.deque(map(tracker, frames[400:]), 0)
            times.append((time.process_time() - start) / 300 * 1000)
        yield f'A frame with {count} objects', '{:.2f} ms, or with colours {:.2f} ms'.format(*times)


def _peak_megabytes() -> float:
    import resource  # Windows lacks it.

    unit = 2**20 if sys.platform == 'darwin' else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def memory(lengths: Iterable[int], out: Path) -> Iterator[Row]:
    """The process's peak memory after `track_file` with a line and a zone, on ever longer files.

    As at a door, people come in bursts: there are two in a quarter of the frames.
    """
    kinds = 'line', 'rectangle'
    shapes = [dict(label=kind, shape_type=kind, points=[[0, 0], [150, 150]]) for kind in kinds]
    (out / 'regions.json').write_text(json.dumps(dict(shapes=shapes)))
    for length in lengths:
        with (out / 'long.json').open('w') as file:
            file.write('{"categories": [{"id": 1, "name": "person"}], "annotations": [')
            comma = ''
            busy = (index for index in range(length) if index % 1000 < 250)
            for index, result in zip(busy, _walkers(2, length, 4), strict=False):
                for ring in result.detections.polygons.round(1).reshape(-1, 8).tolist():
                    keys = f'"image_id": {index}, "category_id": 1, "score": 0.8'
                    file.write(f'{comma}{{{keys}, "segmentation": [{ring}]}}')
                    comma = ','
            file.write('], "images": [')
            for index in range(length):
                keys = f'"id": {index}, "frame_id": {index}, "width": 200, "height": 200'
                file.write(f'{"," * bool(index)}{{{keys}}}')
            file.write(']}')
        start, regions = time.process_time(), out / 'regions.json'
        report = track_file(
            out / 'long.json', out / 'long', fps=FPS, regions=regions, overwrite=True
        )
        used = f'{_peak_megabytes():.0f} MB, {time.process_time() - start:.0f} s'
        yield f'A file of {length:,} frames', f'{used}, {report.tracks} tracks'


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('parts', nargs='+', choices=['ceilings', 'pets', 'cars', 'speed', 'memory'])
    parser.add_argument('--data', type=Path, default=Path(), help='holds tracks/ and video/')
    parser.add_argument('--out-dir', type=Path, help='keeps the predictions for the next time')
    parser.add_argument('--frames', type=int, nargs='+', default=[20_000, 1_000_000])
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out_dir or Path(scratch)
        parts = dict(
            memory=memory(args.frames, Path(scratch)),  # First, since a peak never falls.
            ceilings=ceilings(args.data / 'tracks'),
            pets=pets(args.data / 'video', out),
            cars=car_park(args.data / 'video', out),
            speed=speed(),
        )
        rows = [row for name, part in parts.items() if name in args.parts for row in part]
    print(format_table(['Work', 'Result'], rows))


if __name__ == '__main__':
    main()
