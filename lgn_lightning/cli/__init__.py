"""The `lgn` command. Nothing heavy is imported until a verb runs."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from .. import __version__

_LIGHTNING_VERBS = {
    "fit": "train a network, and export it to DIR/model",
    "validate": "score a trained network on its validation data",
    "test": "score a trained network on its test data",
}
_MODEL = "a saved model's folder, or its Hub id"


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables, where neither the file nor the training file settles it")
    group.add_argument(
        "--no-header", dest="header", action="store_false", help="the columns are in the training file's order"
    )
    group.add_argument("--separator")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark")
    group.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    group.add_argument("--missing", nargs="+", default=[], metavar="TEXT", help="further texts that mean no value")
    group.add_argument("--encoding", default="utf-8", help="such as utf-8, utf-16 or latin-1")
    group.add_argument("--sheet", help="of a workbook, if several have the columns")


def _add_c_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-type", metavar="TYPE", help="C, for tables: uint8, int8, int16, int32, float32 or double"
    )
    parser.add_argument("--form", help="C: an interpreted program, or for one layer of tables, loop or straight")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lgn", description="Train logic gate networks, and freeze them into circuits.")
    parser.add_argument("--version", action="version", version=f"lgn-lightning {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, text: str) -> argparse.ArgumentParser:
        return verbs.add_parser(name, help=text, description=text)

    for name, text in _LIGHTNING_VERBS.items():
        verb(name, text)
    verb("recipes", "list the recipes, or show one").add_argument("name", nargs="?")

    predict = verb("predict", "write one CSV row per input or window to standard output")
    predict.add_argument("model", help=_MODEL)
    predict.add_argument(
        "files",
        nargs="+",
        metavar="file",
        help="a table, - for one on standard input, a .npy array, images, or recordings",
    )
    predict.add_argument("--votes", action="store_true", help="add each class's votes")
    predict.add_argument("--probabilities", action="store_true", help="add each class's probability")
    predict.add_argument("--numbered", action="store_true", help="add each input's file and line")
    predict.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy this column, such as an id"
    )
    _add_table_options(predict)

    export = verb("export", "write the circuit as C, an Arduino library or Verilog")
    export.add_argument("model", help=_MODEL)
    export.add_argument("--format", dest="language", choices=["c", "arduino", "verilog"], default="c")
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--prefix", default="model", help="of the files and the names in them")
    export.add_argument("--word-bits", type=int, help="C: samples per word, 8 to 512 (default: the target's widest)")
    export.add_argument("--pipeline", type=int, metavar="LEVELS", help="Verilog: registers after every so many levels")
    export.add_argument("--test-vectors", type=int, metavar="N", help="known answers (default: 0 in C, 64 in Verilog)")
    _add_c_options(export)

    cost = verb("cost", "show the flash, RAM, instructions and LUTs that the circuit takes")
    cost.add_argument("model", help=_MODEL)
    cost.add_argument("--measure", action="store_true", help="ask the ARM compiler, an emulator and Yosys")
    _add_c_options(cost)

    explain = verb("explain", "show what the circuit depends on, or why it decided a sample")
    explain.add_argument("model", help=_MODEL)
    explain.add_argument("file", nargs="?", help="input as for predict, to measure the features' effects on")
    explain.add_argument("--row", type=int, default=1, help="the sample to explain, from 1")
    explain.add_argument("--out", type=Path, metavar="DIR", help="write the figures and rules here")
    _add_table_options(explain)

    push = verb("push", "publish a saved model on the Hugging Face Hub")
    push.add_argument("model", type=Path, help="a saved model's folder")
    push.add_argument("repo_id", help="owner/name")
    push.add_argument("--public", action="store_true", help="make a new repo public, or push to one that is")
    return parser


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _import_verb(module: str) -> Any:
    """Searching the objects of torch and Lightning for garbage, as they load and later, would take a second."""
    name = f"{__name__}.{module}"
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton, which torch imports, reports its objects as leaked


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status. With LGN_DEBUG=1, errors keep their traceback."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if arguments and arguments[0] in _LIGHTNING_VERBS:
        module, options = "train", {"verb": arguments[0], "arguments": arguments[1:]}
    else:
        options = vars(_parser().parse_args(arguments))
        module = str(options.pop("verb"))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _import_verb(module).run(**options)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("LGN_DEBUG"):
            raise
        is_ours = isinstance(error, ValueError | OSError | MemoryError)
        text = str(error) if is_ours else f"{type(error).__name__}: {error}\nLGN_DEBUG=1 shows where this happened."
        print(f"error: {text}", file=sys.stderr)
        return 1
    return 0
