"""What `tools/predict.py` does."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.progress import track

from ..datasets.likeness import file_digest
from ..errors import InputError
from ..outputs import check_outputs
from ..pairing import list_files
from ..pixels import IMAGE_SUFFIXES, read_image, swap_colours
from ..version import __version__
from ..visualization.picture_files import remove_pictures, write_picture
from .images import list_images
from .inferencer import Framed, PolygonInferencer, batches, is_video, require_pose
from .prediction_file import prediction_file
from .video import VIDEO_SUFFIXES, VideoReader, video_writer

JSON_NAME, VIDEO_NAME, PICTURE_FOLDER = 'predictions.json', 'predictions.mp4', 'pictures'
# Of a run in which nothing could be done.
MAX_FAILURES_SHOWN = 10
# An image's entry in the JSON file, less its size, and its pixels; None if they are unusable.
Item = tuple[dict[str, Any], Framed | None]


@dataclass
class PredictionReport:
    """What a run wrote.

    Attributes:
        images: how many images or frames were done.
        detections: how many the JSON file holds.
        failures: a message for each input that could not be read in full.
        modes: how many images got each mode of views.
        passed_over: the names in the input folder that are not images.
    """

    images: int = 0
    detections: int = 0
    failures: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    modes: Counter[str] = field(default_factory=Counter)


def _read_images(
    paths: list[Path], inferencer: PolygonInferencer, report: PredictionReport, mapped: bool
) -> Iterator[Item]:
    bit_depth = inferencer.bit_depth_for(paths)
    for path in paths:
        entry: dict[str, Any] = {'file_name': path.name}
        try:
            image = inferencer.framed(read_image(path, bit_depth), path)
            entry['digest'] = file_digest(path)
            if mapped:
                require_pose(image[1])
        except InputError as error:
            report.failures.append(str(error))
            image = None
        if entry.get('digest') in inferencer.settings.history.images:
            entry['trained_on'] = True
        yield entry, image


def _read_frames(
    video: VideoReader, inferencer: PolygonInferencer, report: PredictionReport
) -> Iterator[Item]:
    viewer = inferencer.viewer.for_video()
    for index, frame in enumerate(video):
        entry = {'file_name': f'frame_{index:06d}.png', 'frame_id': index}
        yield entry, inferencer.framed(frame, video.path, viewer)
    if message := video.shortfall():
        report.failures.append(message)


def _open(source: Path, report: PredictionReport) -> tuple[list[Path], VideoReader | None]:
    """The input's files, and its reader if it is a video."""
    if source.is_dir():
        paths = list_images(source)
        report.passed_over = sorted(p.name for p in set(list_files(source, ('',))) - set(paths))
        return paths, None
    if not source.is_file():
        raise InputError(f'{source}: no such file or folder')
    if source.suffix.lower() not in (known := IMAGE_SUFFIXES + VIDEO_SUFFIXES):
        raise InputError(f'{source}: expected a folder, or a name that ends in {", ".join(known)}')
    return [source], VideoReader(source) if is_video(source) else None


def _remove_stale(out: Path, keep: list[Path]) -> None:
    """An earlier run's other pictures and its video would pass for this run's."""
    remove_pictures(out / PICTURE_FOLDER, keep)
    if (out / VIDEO_NAME).resolve() not in map(Path.resolve, keep):
        (out / VIDEO_NAME).unlink(missing_ok=True)


def run_prediction(
    inferencer: PolygonInferencer,
    source: str | Path,
    out_dir: str | Path,
    *,
    score_thr: float | None = None,
    batch_size: int = 1,
    pictures: bool = True,
    rays: bool = False,
    from_above: bool = False,
    overwrite: bool = False,
) -> PredictionReport:
    """Write `predictions.json`, and `pictures/` or `predictions.mp4`, one batch at a time.

    Args:
        inferencer: the model.
        source: an image, a folder of images or a video.
        out_dir: where to write.
        score_thr: the least score in both outputs. By default the JSON file holds all that
            `test.py` would score, and the pictures show the confident detections.
        batch_size: images at a time.
        pictures: draw the pictures or the video.
        rays: draw each polygon's centre and rays too.
        from_above: beside each picture, draw where the objects touch the ground. It needs a pose.
        overwrite: replace the outputs of an earlier run, and remove those that are not made again.
    """
    out, settings, report = Path(out_dir), inferencer.settings, PredictionReport()
    paths, video = _open(Path(source), report)
    drawn = [out / VIDEO_NAME] if video else [out / PICTURE_FOLDER / path.name for path in paths]
    check_outputs([out / JSON_NAME, *drawn * pictures], paths, overwrite)
    replacing = (out / JSON_NAME).exists()
    info = dict(
        description=f'Predictions by mmcrrs {__version__}',
        score_thr=settings.test_cfg(score_thr)['score_thr'],
        model_score_thr=settings.score_thr,
        legacy_split=settings.history.legacy_split,
        **({} if video else dict(folder=paths[0].absolute().parent.name)),
    )
    items = (
        _read_frames(video, inferencer, report)
        if video
        else _read_images(paths, inferencer, report, from_above and pictures)
    )
    items = iter(track(items, 'Predicting', total=video.length if video else len(paths)))
    written = [out / VIDEO_NAME] if video and pictures else []
    with ExitStack() as stack:
        stack.callback(items.close)  # type: ignore[attr-defined]  # Ends the progress bar.
        writer = stack.enter_context(prediction_file(out / JSON_NAME, settings.classes, info))
        if video and pictures:
            append = stack.enter_context(video_writer(out / VIDEO_NAME, video.fps, video.times))
        for batch in batches(((e, image) for e, image in items if image is not None), batch_size):
            samples = inferencer.forward([framed for _, framed in batch], score_thr)
            for (entry, (frame, _)), sample in zip(batch, samples, strict=True):
                size = dict(width=frame.image.shape[1], height=frame.image.shape[0])
                writer.add(entry | size, sample.pred_instances)
                report.modes[frame.mode] += 1
                if not pictures:
                    continue
                picture = inferencer.draw(frame.image, sample, rays, from_above)
                if video:
                    append(picture)
                else:
                    written.append(out / PICTURE_FOLDER / entry['file_name'])
                    write_picture(written[-1], swap_colours(picture))
        if not writer.num_images:
            raise InputError('\n'.join(report.failures[:MAX_FAILURES_SHOWN]))
    if replacing:
        _remove_stale(out, keep=[*written, *paths])
    report.images, report.detections = writer.num_images, writer.num_annotations
    return report
