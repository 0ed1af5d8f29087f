"""The configs that ship with the package."""

from pathlib import Path

CONFIG_DIR = Path(__file__).resolve().parents[1] / '.mim' / 'configs'


def find_shipped(name: str | Path) -> Path | None:
    """The one shipped config whose path ends with `name`, which is how mim finds them."""
    end, files = Path(name).parts, CONFIG_DIR.resolve().rglob('*.py')
    found = [path for path in files if end and path.parts[-len(end) :] == end]
    return found[0] if len(found) == 1 else None


def shipped_base(path: Path) -> str | None:
    """The Python that names a config as a base wherever mmcrrs is installed, if it is shipped."""
    path, folder = path.resolve(), CONFIG_DIR.resolve()
    if not path.is_relative_to(folder):
        return None
    name = '/.mim/configs/' + path.relative_to(folder).as_posix()
    return f"__import__('mmcrrs').__path__[0] + {name!r}"
