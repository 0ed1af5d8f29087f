"""The window of `--show`, on a virtual screen."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from PIL import ImageGrab

from mmcrrs.errors import InputError
from mmcrrs.window import Window

pytest.importorskip('tkinter')


@pytest.fixture
def screen(monkeypatch):
    """A screen of 400x300, and a function that gives its RGB pixels."""
    if not shutil.which('Xvfb'):
        pytest.skip('needs Xvfb')
    reader, writer = os.pipe()
    command = ['Xvfb', '-displayfd', str(writer), '-screen', '0', '400x300x24', '-nolisten', 'tcp']
    # Tk keeps its connection, and ends the process if the server goes. So the server goes after it.
    subprocess.Popen([*command, '-terminate'], pass_fds=[writer], stderr=subprocess.DEVNULL)
    os.close(writer)
    with open(reader) as pipe:
        display = f':{pipe.readline().strip()}'
    monkeypatch.setenv('DISPLAY', display)
    return lambda: np.array(ImageGrab.grab(xdisplay=display))


def test_it_shows_each_picture_within_the_screen_until_q_is_pressed(screen):
    picture = np.zeros((400, 800, 3), np.uint8)
    picture[:, :400], picture[:, 400:] = (255, 0, 0), (0, 0, 255)
    with Window() as window:
        for shown, left, right in ((picture, 2, 0), (picture[:, ::-1], 0, 2)):
            assert window.show(shown)
            time.sleep(0.1)
            assert window.show(shown)
            pixels = screen()
            assert [pixels[90, x].argmax() for x in (20, 340)] == [left, right]
            assert (pixels.max(2) == 255).sum() == pytest.approx(360 * 180, rel=0.02)
        window._root.focus_force()
        window._root.after(50, window._root.event_generate, 'q')
        window.wait()
        assert not window.show(picture)


def test_without_a_screen_it_says_so(monkeypatch):
    monkeypatch.setenv('DISPLAY', '')
    with pytest.raises(InputError, match='a window needs a screen'):
        Window()
