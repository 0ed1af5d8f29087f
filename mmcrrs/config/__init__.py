"""Reading, switching and writing configs. Importing this lets every reader see the switches."""

from .reading import install

install()
