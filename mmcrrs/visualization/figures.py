"""What the plots share."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from ..files import atomic_path


def new_figure(width: float, height: float) -> Figure:
    """A figure, in inches, that needs no display and leaves pyplot's state alone."""
    return Figure((width, height), dpi=100, layout='constrained')


def figure_pixels(figure: Figure) -> np.ndarray:
    """A figure as RGB pixels."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which is about a third of the size."""
    image = Image.fromarray(figure_pixels(figure))
    with atomic_path(path) as partial:
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(partial, optimize=True)
