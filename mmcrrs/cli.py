"""The `mmcrrs` command, which runs any script in `tools/` by its name and needs no mim."""

import argparse
import ast
import sys
from pathlib import Path


def _tools() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob('.mim/tools/*.py'))}


def _parser(tools: dict[str, Path]) -> argparse.ArgumentParser:
    docs = {name: ast.get_docstring(ast.parse(path.read_bytes())) for name, path in tools.items()}
    rows = [f'  {name:24}{str(doc).splitlines()[0]}' for name, doc in docs.items()]
    parser = argparse.ArgumentParser(
        prog='mmcrrs',
        usage='mmcrrs TOOL [ARGUMENT ...]',
        description='Detect objects as polygons. `mmcrrs TOOL -h` lists the arguments of a tool.',
        epilog='\n'.join(['tools:', *rows]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument('tool', metavar='TOOL', choices=tools, help='one of those below')
    return parser


def main(argv: list[str] | None = None) -> None:
    """Run the tool that the first argument names, exactly as `python tools/NAME.py` would."""
    argv, tools = sys.argv[1:] if argv is None else argv, _tools()
    name = _parser(tools).parse_args(argv[:1] or ['-h']).tool
    sys.argv = [f'mmcrrs {name}', *argv[1:]]  # `runpy` would put the file's name in the usage.
    code = compile(tools[name].read_bytes(), tools[name], 'exec')
    exec(code, {'__name__': '__main__', '__file__': str(tools[name])})
