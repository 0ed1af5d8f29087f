"""MMEngine's visualiser for polygons."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from mmdet.registry import VISUALIZERS
from mmdet.structures import DetDataSample
from mmengine.dist import get_rank
from mmengine.structures import InstanceData
from mmengine.visualization import Visualizer

from ..datasets.records import read_instances
from ..detections import Detections
from ..errors import InputError
from ..geometry import box_to_polygon
from ..pixels import read_image
from .drawing import DRAWN_SCORE, Colour, class_colours, draw_detections, draw_polygons, palette_for
from .picture_files import is_picture, remove_pictures, write_picture

IGNORE_COLOUR = (170, 170, 170)
OUTLINE_COLOUR = (255, 255, 255)


def outline_rings(outline: shapely.Geometry) -> list[np.ndarray]:
    """An outline's shells and holes, as `draw_polygons` takes them."""
    return [shapely.get_coordinates(r) for r in shapely.get_rings(shapely.get_parts(outline))]


def draw_predictions(
    image: np.ndarray,
    pred: InstanceData,
    classes: Sequence[str],
    palette: Sequence[Colour] | None = None,
    rays: bool = False,
) -> np.ndarray:
    """An RGB image with `pred_instances` drawn on it; a box model's boxes stand for polygons."""
    palette = palette or class_colours(len(classes))
    polygons = pred.polygons if 'polygons' in pred else box_to_polygon(pred.bboxes)
    parts = polygons, pred.scores.float(), pred.labels
    rings, scores, labels = (part.detach().cpu().numpy() for part in parts)
    centers = pred.centers.detach().cpu().numpy() if 'centers' in pred else None
    found = Detections(rings, scores, labels, centers, classes=classes)
    return draw_detections(image, found, palette, rays)


def draw_truth(
    image: np.ndarray,
    instances: Sequence[dict[str, Any]],
    classes: Sequence[str],
    palette: Sequence[Colour] | None = None,
) -> np.ndarray:
    """An RGB image with a record's `instances` drawn on it, and its ignore regions in grey."""
    palette = palette or class_colours(len(classes))
    outlines, labels, ignored = read_instances(instances)
    pairs = list(zip(labels, ignored, strict=True))
    return draw_polygons(
        image,
        [outline_rings(outline) for outline in outlines],
        [IGNORE_COLOUR if ignore else palette[label] for label, ignore in pairs],
        ['ignore' if ignore else classes[label] for label, ignore in pairs],
    )


@VISUALIZERS.register_module()
class PolygonVisualizer(Visualizer):
    """Draws predictions, to a file or to the backends, such as TensorBoard.

    Args:
        name: MMEngine's name for the instance.
        rays: also draw each polygon's centre and rays.
        truth: put the true outlines to the left of the predictions, where a sample has them.
        **kwargs: as for `Visualizer`.
    """

    # A plain attribute: the stock property is None on every rank but the first.
    dataset_meta: Any = None
    # Of 16-bit images. The runner sets it, as the hook that reads them leaves them nearly black.
    bit_depth: int | None = None

    def __init__(
        self, name: str = 'visualizer', rays: bool = False, truth: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rays, self.truth = rays, truth
        self._written: dict[Path, str] = {}

    @classmethod
    def get_instance(cls, name: str = 'visualizer', **kwargs: Any) -> Visualizer:
        """A runner gives each run's a name of its own. MMDetection's tools give none."""
        return super().get_instance(name, **kwargs)

    def _free_path(self, out_file: str, source: str) -> Path:
        """Images from different folders can share a name, and only a picture may be replaced."""
        path, copies = Path(out_file), 0
        if source and path.exists() and path.samefile(source):
            raise InputError(f'{path}: the picture would overwrite its image; use another folder')
        while (path.exists() and not is_picture(path)) or self._written.setdefault(
            path, source
        ) != source:
            copies += 1
            path = Path(out_file).with_stem(f'{Path(out_file).stem}_{copies}')
        return path

    def reserve(self, folder: str | Path, sources: Iterable[str]) -> None:
        """Name the pictures of these images now, so that ranks that share them out agree.

        The folder's earlier pictures of other images go, since they would pass for new ones.
        """
        names = [self._free_path(str(Path(folder, Path(s).name)), s) for s in sources]
        remove_pictures(Path(folder), keep=names)

    def add_datasample(
        self,
        name: str,
        image: np.ndarray,
        data_sample: DetDataSample,
        draw_gt: bool = True,
        draw_pred: bool = True,
        show: bool = False,
        wait_time: float = 0,
        out_file: str | None = None,
        pred_score_thr: float = DRAWN_SCORE,
        step: int = 0,
    ) -> None:
        """Draw one sample on its RGB image, with the arguments of MMDetection's own."""
        classes = self.dataset_meta['classes']
        palette = palette_for(len(classes), self.dataset_meta.get('palette'))
        is_augmented = 'packed_instances' in data_sample
        instances = data_sample.get('packed_instances' if is_augmented else 'instances')
        if self.bit_depth and data_sample.get('img_path') and not is_augmented:
            image = read_image(data_sample.img_path, self.bit_depth)[..., ::-1]
        image, panels = image.clip(0, 255).astype(np.uint8), []
        has_pred = draw_pred and 'pred_instances' in data_sample
        if draw_gt and instances is not None and (self.truth or not has_pred):
            panels.append(draw_truth(image, instances, classes, palette))
        if has_pred:
            pred = data_sample.pred_instances
            pred = pred[pred.scores >= pred_score_thr]
            panels.append(draw_predictions(image, pred, classes, palette, self.rays))
        picture = np.hstack(panels or [image])
        self.set_image(picture)
        if show:
            self.show(picture, win_name=name, wait_time=wait_time)
        if out_file is None:
            self.add_image(name, picture, step)
        else:
            path = self._free_path(out_file, data_sample.get('img_path') or '')
            # Where the images do not divide evenly among the ranks, two get the same one.
            write_picture(path, picture, get_rank())
