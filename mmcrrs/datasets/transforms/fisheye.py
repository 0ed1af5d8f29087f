"""Train a fisheye model on ordinary photos."""

import numpy as np
import shapely
from mmcv.image import rescale_size
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...cameras.calibration import read_lens
from ...cameras.lens import WOODSCAPE_FRONT
from ...cameras.warp import FIELD_OF_VIEW, GREY, MAX_TILT, RandomViews, warp_image, warp_outlines
from ...errors import InputError
from ...geometry.outlines import MIN_AREA
from ...structures import Outlines
from .outlines import Results, loaded_outlines, select_outlines


@TRANSFORMS.register_module()
class RandomFisheye(BaseTransform):
    """Render a photo and its outlines as a fisheye lens would see them, in a random direction.

    It belongs straight after `LoadOutlines`. The sample then stands for a new image taken through
    that lens, so a later `CenteredAffine` pivots on its optical centre.

    Args:
        scale: the lens's frame is resized to fit this, as by `Resize` with `keep_ratio`.
        calibration: a calibration file. The default is WoodScape's front camera.
        prob: the share of samples to warp. The others pass unchanged.
        field_of_view: the least and the most degrees that the photo's longer side spans.
        max_tilt: the most degrees between the optical axis and the middle of the photo.
        border_val: the colour around the photo.
        pass_calibrated: an image that has a calibration passes unchanged, and is no error.
    """

    def __init__(
        self,
        scale: tuple[int, int],
        calibration: str | None = None,
        prob: float = 1.0,
        field_of_view: tuple[float, float] = FIELD_OF_VIEW,
        max_tilt: float = MAX_TILT,
        border_val: tuple[int, int, int] = GREY,
        pass_calibrated: bool = False,
    ) -> None:
        if not 0 <= prob <= 1:
            raise InputError(f'prob must be from 0 to 1, got {prob!r}')
        if np.shape(scale) != (2,) or min(scale) < 32:
            raise InputError(f'scale must be (width, height), each at least 32, got {scale!r}')
        lens = read_lens(calibration) if calibration else WOODSCAPE_FRONT
        lens = lens.resized(*rescale_size((lens.width, lens.height), tuple(scale)))
        self.views = RandomViews(lens, field_of_view, max_tilt)
        self.prob, self.border_val = prob, tuple(border_val)
        self.pass_calibrated = pass_calibrated

    def transform(self, results: Results) -> Results:
        outlines = loaded_outlines(results, self)
        if 'lens' in results and not self.pass_calibrated:
            raise InputError(
                f'{results.get("img_path")}: RandomFisheye takes ordinary photos, but this image '
                'already has a fisheye calibration'
            )
        if outlines.stars is not None:
            raise InputError('RandomFisheye must come before SampleEqualAngleRays')
        if 'lens' in results or np.random.random() >= self.prob:
            return results
        height, width = results['img'].shape[:2]
        # Drawn from the global generator, which is the one that MMEngine seeds in each worker.
        view = self.views.draw((width, height), np.random.default_rng(np.random.randint(2**31)))
        image = warp_image(results['img'], view, self.border_val)
        warped = warp_outlines(outlines.geometries, view)
        results.update(
            img=image,
            img_shape=image.shape[:2],
            ori_shape=image.shape[:2],
            scale_factor=(1.0, 1.0),
            homography_matrix=np.eye(3, dtype=np.float32),
            lens=view.lens,
            gt_bboxes=Outlines(warped),
        )
        select_outlines(results, shapely.area(warped) >= MIN_AREA)
        return results
