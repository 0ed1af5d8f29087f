"""The device that training, testing and prediction use."""

import os

import torch
from mmengine.device import get_device, utils

from ..errors import InputError

VARIABLE = 'MMCRRS_DEVICE'


def choose_device() -> None:
    """Make MMEngine's `get_device` answer with the device asked for, and never with MPS unasked.

    On MPS, copies that do not wait and `scatter_reduce` on int64 can give wrong values.
    """
    found = 'cpu' if get_device() == 'mps' else get_device()
    utils.DEVICE = os.environ.get(VARIABLE) or found


def check_device() -> None:
    """Refuse a device that this machine lacks. At import, the error would be a traceback."""
    device = get_device()
    if ':' in device:
        raise InputError(
            f'{VARIABLE}={device}: give only the kind of device, such as cpu, cuda or mps. '
            'CUDA_VISIBLE_DEVICES chooses among GPUs.'
        )
    if device == 'cuda' and torch.cuda.is_available():
        return  # A tensor now would take memory on the first GPU, from every rank.
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f'{VARIABLE}={device}: this device cannot be used: {cause}') from error


def usable_device(name: str | torch.device) -> torch.device:
    """The device of this name, which must be there."""
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'the device {name} cannot be used: {error}') from error
