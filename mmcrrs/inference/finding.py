"""From frames to their detections, through all their views."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor

from ..cameras.ground import contact_points
from ..cameras.image_circle import find_circle, seen_region
from ..cameras.views import render
from ..models.postprocess import Decoded, select_detections
from .merging import merge_views
from .settings import Settings
from .viewing import Frame

# Views go through the network this many at a time, or as many as there are frames.
VIEW_BATCH = 8
Picture = tuple[np.ndarray, Sequence[float]]


@dataclass
class Finder:
    """A network with its settings.

    Attributes:
        watch: gets each view's priors' and detections' scores.
    """

    network: Callable[[Tensor], Decoded]
    settings: Settings
    device: torch.device
    watch: Callable[[Tensor, Tensor], None] = lambda *_: None

    def pictures(self, frame: Frame) -> Iterator[Picture]:
        """What the network gets of a frame, each with its scale factors."""
        yield self.settings.frame(frame.image)
        for picture in render(frame.views, frame.image):
            yield picture, (1, 1)

    def _detect(self, pictures: Sequence[Picture], score_thr: float) -> Iterator[InstanceData]:
        images, scales = zip(*pictures, strict=True)
        outputs = self.network(torch.from_numpy(np.stack(images)).to(self.device))
        if not (outputs.polygons.sum() + outputs.scores.sum()).isfinite():
            raise FloatingPointError("the network's output holds NaN or infinity")
        for priors, scale in zip(outputs.images(), scales, strict=True):
            found = select_detections(priors, self.settings.test_cfg(score_thr), scale)
            self.watch(priors.scores, found.scores)
            yield found.cpu()

    @torch.no_grad()
    def in_views(self, frames: Sequence[Frame], score_thr: float) -> list[list[InstanceData]]:
        """For each frame, the detections in the whole of it and then in each view's own pixels."""
        pictures = [picture for frame in frames for picture in self.pictures(frame)]
        # Padding to a batch's largest picture would make a result depend on its neighbours.
        alike, step = defaultdict(list), max(VIEW_BATCH, len(frames))
        for index, (image, _) in enumerate(pictures):
            alike[image.shape].append(index)
        found: dict[int, InstanceData] = {}
        for batch in (
            own[i : i + step] for own in alike.values() for i in range(0, len(own), step)
        ):
            detections = self._detect([pictures[index] for index in batch], score_thr)
            found.update(zip(batch, detections, strict=True))
        ordered = (found[index] for index in range(len(pictures)))
        return [[next(ordered) for _ in range(1 + len(frame.views))] for frame in frames]

    def _add_contacts(self, frame: Frame, found: InstanceData) -> None:
        lens, pose = frame.camera
        if lens and pose:
            size = lens.width, lens.height
            region = frame.region or seen_region(size, find_circle(frame.image), lens)
            names = [self.settings.classes[label] for label in found.labels.tolist()]
            polygons, scores = found.polygons.double().numpy(), found.scores.numpy()
            contacts = contact_points(polygons, scores, names, lens, pose, region)
            found.contacts = torch.from_numpy(contacts).float()

    def __call__(
        self, frames: Sequence[Frame], score_thr: float | None = None
    ) -> list[InstanceData]:
        """Each frame's detections, on the CPU and in its own pixels."""
        least = self.settings.test_cfg(score_thr)['score_thr']
        # Weaker detections have a say in the others' scores and contacts.
        plain = all(frame.region is None and not frame.camera.pose for frame in frames)
        floor = least if plain else min(least, self.settings.score_thr)
        results = []
        for frame, views in zip(frames, self.in_views(frames, floor), strict=True):
            found = views[0] if frame.region is None else merge_views(frame, views)
            self._add_contacts(frame, found)
            results.append(found[found.scores >= least][: self.settings.max_per_img])
        return results
