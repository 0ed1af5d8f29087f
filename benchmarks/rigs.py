"""Score a rig on synthetic scenes: `python -m benchmarks.rigs -h`."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from mmcrrs.cameras.ellipses import rings
from mmcrrs.data_tools.synthetic import write_dataset
from mmcrrs.data_tools.synthetic.camera import HEADINGS
from mmcrrs.data_tools.synthetic.rigs import Standing, neighbours, surround_scene
from mmcrrs.data_tools.synthetic.scene import Scene
from mmcrrs.data_tools.synthetic.vehicle import body_parts
from mmcrrs.detections import Detections
from mmcrrs.rig.rig import Moment, Rig
from mmcrrs.tables import format_table

from .remembering import remembering

NEAR, FOUND_IOU, NO_VEHICLE = 10, 0.5, (0, 0, 0, 0)


def _figures(found: Detections, scene: Scene, least: float) -> dict[int, int]:
    """For the rows that outline a figure, its place among the moment's `neighbours`."""
    shapes = shapely.polygons(found.polygons)
    return {
        row: figure.group
        for row in np.flatnonzero(found.scores >= least).tolist()
        for figure in scene.figures
        if (shapes[row] & figure.visible).area > FOUND_IOU * (shapes[row] | figure.visible).area
    }


def _on_body(found: Detections, camera: str, least: float) -> int:
    shapes = shapely.polygons(found.polygons[found.scores >= least])
    shared = shapely.area(shapely.intersection(shapes, body_parts(camera)[0][1]))
    return int((shared > shapely.area(shapes) / 2).sum())


def _nearest_foot(own: Standing, scenes: Sequence[Scene]) -> np.ndarray:
    """Where it touches the ground nearest to any of these cameras, in vehicle coordinates."""
    points = shapely.get_coordinates(shapely.Polygon(own.sprite.silhouette).segmentize(0.02))
    feet = (own.origin + points[points[:, 1] < 0.01] @ own.axes)[:, :2]
    distances = [np.hypot(*(feet - scene.camera.position[:2]).T) for scene in scenes]
    x, y = feet[np.min(distances, 0).argmin()]
    return np.array([y, -x])


def tally(moment: Moment, unruled: Moment, seed: int, number: int, least: float) -> Counter[str]:
    """What is right and wrong in one moment. `unruled` is the same with no own vehicle."""
    counts, standing, objects = Counter[str](), neighbours(seed, number), moment.objects
    assert objects.seen_by is not None
    assert objects.contacts is not None and objects.uncertainties is not None
    sightings, members = defaultdict(set), defaultdict(list)
    for column, camera in enumerate(HEADINGS):
        scene = surround_scene(seed, len(HEADINGS) * number + column)
        found, all_found = (own.results[camera].detections for own in (moment, unruled))
        for score in (least, 0):
            counts[f'on the own body, from {score} up'] += _on_body(found, camera, score)
            counts[f'the same without the rule, from {score} up'] += _on_body(
                all_found, camera, score
            )
        figures = _figures(found, scene, least)
        for figure in set(_figures(all_found, scene, least).values()):
            if np.hypot(*(standing[figure].origin - scene.camera.position)[:2]) <= NEAR:
                counts['near sightings, without the rule'] += 1
                counts['of those, lost to the rule'] += figure not in figures.values()
        for row, figure in figures.items():
            sightings[figure].add(camera)
            for index in np.flatnonzero(objects.seen_by[:, column] == row).tolist():
                members[index].append((figure, scene))
    for figure, cameras in sightings.items():
        if len(cameras) > 1:
            counts['found by several cameras'] += 1
            listed = sum(any(own == figure for own, _ in group) for group in members.values())
            counts['of those, listed once'] += listed == 1
    ellipses = rings(objects.contacts, objects.uncertainties, 64)
    for index, group in members.items():
        joined, scenes = zip(*group, strict=True)
        counts['listed objects'] += 1
        counts['of those, two joined into one'] += len(set(joined)) > 1
        if not np.isnan(objects.contacts[index, 0]):
            foot = _nearest_foot(standing[joined[0]], scenes)
            counts['with a position'] += 1
            counts['of those, inside the ellipse'] += bool(
                shapely.contains_xy(shapely.Polygon(ellipses[index]), *foot)
            )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', type=Path, help='for the scenes and what is found in them')
    parser.add_argument('--model', default='street')
    parser.add_argument('--count', type=int, default=100)
    parser.add_argument('--seed', type=int, default=0)
    args = parser.parse_args()
    scenes = args.folder / f'surround_{args.seed}'
    write_dataset(scenes, len(HEADINGS) * args.count, seed=args.seed, workers=1, rig='surround')
    model = remembering(args.model, args.folder)
    cameras = dict.fromkeys(HEADINGS, scenes / 'calibration_data')
    rigs = Rig(model, cameras), Rig(model, cameras, vehicle=NO_VEHICLE)
    counts = Counter[str]()
    streams = (rig.stream(scenes / 'rgb_images') for rig in rigs)
    for number, (moment, unruled) in enumerate(zip(*streams, strict=True)):
        counts.update(tally(moment, unruled, args.seed, number, rigs[0].shown_score))
    print(format_table([f'{args.count} synthetic scenes', 'Count'], list(counts.items())))


if __name__ == '__main__':
    main()
