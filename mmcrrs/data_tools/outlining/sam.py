"""SAM 2.1, as a function from a picture and its boxes to masks."""

from collections.abc import Iterator

import numpy as np
import torch
from mmengine.device import get_device

from ...compat import hub_models
from ...compat.amp import cpu_has_bfloat16
from ...compat.device import usable_device

DEFAULT_MODEL = 'facebook/sam2.1-hiera-tiny'
_MEAN, _STD = np.array([(123.675, 116.28, 103.53), (58.395, 57.12, 57.375)], np.float32)
# Each box takes tens of megabytes in the decoder.
_BOXES_AT_ONCE = 4


class Sam:
    """A model by its name on Hugging Face, or in a folder.

    Attributes:
        side: of the square pictures that it takes.
    """

    def __init__(self, name: str, device: str | torch.device | None = None) -> None:
        self.device = usable_device(device or get_device())
        self.model = hub_models.pretrained_sam(name).to(self.device).eval()
        self.side: int = self.model.config.prompt_encoder_config.image_size
        self._bfloat16 = self.device.type == 'cpu' and cpu_has_bfloat16()

    @torch.no_grad()
    def __call__(
        self, picture: np.ndarray, boxes: np.ndarray
    ) -> Iterator[tuple[np.ndarray, float]]:
        """For each box (n, 4) in a BGR picture: coarse logits, and a guess at their IoU."""
        pixels = torch.from_numpy((picture[..., ::-1] - _MEAN) / _STD)
        pixels = pixels[None].permute(0, 3, 1, 2).to(self.device)
        results: list[tuple[np.ndarray, float]] = []
        with torch.autocast('cpu', torch.bfloat16, enabled=self._bfloat16):
            embeddings = self.model.get_image_embeddings(pixels)
            # It counts pixel centres from 0.
            for part in torch.tensor(boxes - 0.5).float().to(self.device).split(_BOXES_AT_ONCE):
                out = self.model(
                    image_embeddings=embeddings, input_boxes=part[None], multimask_output=False
                )
                logits = out.pred_masks[0, :, 0].float().cpu().numpy()
                results += zip(logits, out.iou_scores[0, :, 0].tolist(), strict=True)
        return iter(results)
