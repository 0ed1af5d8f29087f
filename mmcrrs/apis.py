"""The tools as functions, with the types that they return."""

from importlib.util import find_spec
from typing import NoReturn

from .cameras.pose import Pose
from .detections import Detections
from .errors import InputError
from .inference.inferencer import PolygonInferencer
from .inference.model import load_model
from .inference.predicting import PredictionReport, run_prediction
from .inference.predictor import Predictor
from .inference.results import Frame, Result
from .rig.rig import Moment, Rig
from .rig.running import RigReport, run_rig

if find_spec('mmdet'):
    from .config.loading import load_config, parse_options
    from .data_tools.convert import Summary, convert_dataset
    from .data_tools.inspection import Inspection, inspect_dataset
    from .data_tools.make_config import make_config
    from .data_tools.outlining import Outlining, outline_boxes
    from .data_tools.warp_dataset import warp_dataset
    from .engine.box_checkpoint import convert_box_checkpoint
    from .engine.running import run_test, run_training
    from .evaluation.scoring import score_predictions
    from .inference.exporting import export_onnx
    from .inference.safe_model import import_modules

__all__ = [
    'Detections',
    'Frame',
    'InputError',
    'Inspection',
    'Moment',
    'Outlining',
    'PolygonInferencer',
    'Pose',
    'PredictionReport',
    'Predictor',
    'Result',
    'Rig',
    'RigReport',
    'Summary',
    'convert_box_checkpoint',
    'convert_dataset',
    'export_onnx',
    'import_modules',
    'inspect_dataset',
    'load_config',
    'load_model',
    'make_config',
    'outline_boxes',
    'parse_options',
    'run_prediction',
    'run_rig',
    'run_test',
    'run_training',
    'score_predictions',
    'warp_dataset',
]


def __getattr__(name: str) -> NoReturn:
    if name in __all__:
        raise ModuleNotFoundError(f'{name} needs torch and MMDetection', name='mmdet')
    raise AttributeError(f'{__name__} has no attribute {name!r}')
