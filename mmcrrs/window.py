"""A window that shows one picture after another.

It uses Tk and not `cv2.imshow`, which the headless OpenCV lacks, and which ends the whole process
where there is no screen.
"""

import time
from typing import Any

import cv2
import numpy as np
from PIL import Image

from .errors import InputError

# A new window takes at most this share of the screen's width and height.
SCREEN_SHARE = 0.9


class Window:
    """Use it from the main thread. The user closes it as any other, or with Q or Escape.

    Attributes:
        is_open: False once it has been closed.
    """

    def __init__(self, title: str = 'mmcrrs') -> None:
        try:
            import tkinter
        except ImportError as error:
            raise InputError(
                "a window needs Python's tkinter, which Debian and Ubuntu have as python3-tk"
            ) from error
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise InputError(f'a window needs a screen: {error}') from error
        self._root.title(title)
        self._root.protocol('WM_DELETE_WINDOW', self.close)
        for key in ('q', 'Q', '<Escape>'):
            self._root.bind(key, self.close)
        self._label = tkinter.Label(self._root, background='black', borderwidth=0)
        self._label.pack(fill='both', expand=True)
        self._photo: Any = None  # Tk shows a picture only while Python holds it.
        self.is_open = True

    def _room(self, width: int, height: int) -> tuple[int, int]:
        """The window's size. It opens to fit the first picture, and then is the user's to set."""
        if self._photo is not None:
            return self._root.winfo_width(), self._root.winfo_height()
        screen = self._root.winfo_screenwidth(), self._root.winfo_screenheight()
        scale = min(1, SCREEN_SHARE * screen[0] / width, SCREEN_SHARE * screen[1] / height)
        room = max(1, round(width * scale)), max(1, round(height * scale))
        self._root.geometry(f'{room[0]}x{room[1]}')
        return room

    def show(self, picture: np.ndarray) -> bool:
        """Show a BGR picture, scaled to fit, and return at once with `is_open`."""
        from PIL import ImageTk

        if self.is_open:
            size = np.array(picture.shape[1::-1])
            scale = (np.array(self._room(*size)) / size).min()
            fitted = cv2.resize(picture, np.maximum(1, (size * scale).round()).astype(int).tolist())
            image = Image.fromarray(cv2.cvtColor(fitted, cv2.COLOR_BGR2RGB))
            if self._photo is not None and image.size == (
                self._photo.width(),
                self._photo.height(),
            ):
                self._photo.paste(image)
            else:
                self._photo = ImageTk.PhotoImage(image, master=self._root)
                self._label.configure(image=self._photo)
            self._root.update()
        return self.is_open

    def wait(self) -> None:
        """Return when the user has closed the window."""
        while self.is_open:  # Tk's own loop would hold back Ctrl-C.
            time.sleep(0.02)
            self._root.update()

    def close(self, *_: object) -> None:
        if self.is_open:
            self.is_open, self._photo = False, None
            self._root.destroy()

    def __enter__(self) -> 'Window':
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
