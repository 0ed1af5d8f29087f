"""What the plots share."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..files import atomic_path

if TYPE_CHECKING:  # Matplotlib's figures load slowly, and most commands draw none.
    from matplotlib.figure import Figure


def new_figure(width: float, height: float, dpi: int = 100) -> 'Figure':
    """A figure, in inches, that needs no display and leaves pyplot's state alone."""
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=dpi, layout='constrained')


def figure_pixels(figure: 'Figure') -> np.ndarray:
    """A figure as RGB pixels."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def save_figure(figure: 'Figure', path: Path) -> None:
    """Write a PNG with a palette, which is about a third of the size."""
    image = Image.fromarray(figure_pixels(figure))
    with atomic_path(path) as partial:
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(partial, optimize=True)
