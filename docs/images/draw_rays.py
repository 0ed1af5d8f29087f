"""Draws rays_and_rectangles.png beside this file, with the package's own geometry."""

from pathlib import Path

import shapely
import torch
from matplotlib.patches import Polygon, Rectangle

from mmcrrs.geometry import outline_to_star, star_to_polygon
from mmcrrs.models.losses.rectangles import star_rectangles
from mmcrrs.visualization.figures import new_figure, save_figure

# Each term to draw, with the rays that make it and its colour.
TERMS = {0: ([0, 6], 'C0'), 1: ([12, 18], 'C1'), 3: ([2], 'C2'), 15: ([16], 'C3')}

body = shapely.Polygon(
    [(0, 78), (4, 44), (34, 36), (58, 0), (124, 4), (146, 42), (186, 56), (182, 90), (92, 84)]
)
wheels = [shapely.Point(x, y).buffer(19) for x, y in ((42, 84), (144, 92))]
outline = shapely.union_all([body, *wheels])
star = outline_to_star(outline)
tips = star_to_polygon(star)

figure = new_figure(10.5, 2.7)
panels = figure.subplots(1, 3)
titles = 'Outline, centroid and 24 rays', 'Concentric: 4 of 22', 'Vertex-shared: the same 4'
for axes, title in zip(panels, titles, strict=True):
    axes.add_patch(Polygon(outline.exterior.coords, color='0.88'))
    axes.add_patch(Polygon(tips, fill=False, color='0.35'))
    axes.plot(*star[:2], 'ko', markersize=4, zorder=5)
    axes.set(title=title, xlim=(-14, 200), ylim=(122, -14), aspect='equal')
    axes.set_axis_off()

for ray, tip in enumerate(tips):
    panels[0].plot(*zip(star[:2], tip, strict=True), color='C0', linewidth=0.7)
    if ray in (0, 2, 6, 12, 16, 18):
        label = tip + 9 * (tip - star[:2]) / star[2 + ray]
        panels[0].text(*label, str(ray), ha='center', va='center')

for axes, anchor in zip(panels[1:], ('center', 'vertex'), strict=True):
    rectangles = torch.broadcast_tensors(*star_rectangles(torch.from_numpy(star)[None], anchor))
    for term, (rays, colour) in TERMS.items():
        x, y, w, h = (float(values[0, term]) for values in rectangles)
        axes.add_patch(Rectangle((x - w / 2, y - h / 2), w, h, fill=False, color=colour, lw=1.5))
        axes.plot(*tips[rays].T, 'o', color=colour, markersize=5)

save_figure(figure, Path(__file__).with_name('rays_and_rectangles.png'))
