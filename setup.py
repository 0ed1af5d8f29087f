"""Puts the configs, the tools and the model index where mim looks for them, in `mmcrrs/.mim`.

A checkout has links there, but git writes a link as a text file where `core.symlinks` is false, as
on Windows. So the build takes the files from the top level. All else is in setup.cfg.
"""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

MIM_FILES = ('configs/**/*.py', 'tools/*.py', 'tools/*.sh', 'model-index.yml')


class BuildWithMimFiles(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        target = Path(self.build_lib, 'mmcrrs', '.mim')
        shutil.rmtree(target, ignore_errors=True)  # An earlier build's files would be shipped too.
        for source in (path for pattern in MIM_FILES for path in Path().glob(pattern)):
            if source.name == 'benchmark.py':  # It runs `benchmarks/`, which stays in the checkout.
                continue
            (target / source).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target / source)


setup(cmdclass={'build_py': BuildWithMimFiles})
