"""The `tokenizer-kit` command. It imports the rest of the kit on demand, so that `--help` answers at once."""

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tokenizer_kit as tk

from .errors import InputError, KitError, OptionError

_PROGRAM = "tokenizer-kit"
# C0 and C1 controls but tab and newline, and the marks that reorder a line.
_DISTURBING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as shells report these two signals


def _escaped(text: str) -> str:
    return _DISTURBING.sub(lambda match: ascii(match[0])[1:-1], text)


def _tell(message: object, *_: object) -> None:
    print(f"{_PROGRAM}: {_escaped(str(message))}", file=sys.stderr)


def _json(value: Any) -> str:
    return json.dumps(value) + "\n"


def _read(given: str | None) -> str:
    """An argument, or else standard input. Python keeps bytes that the locale cannot read as surrogates."""
    if given is None and sys.stdin.isatty():
        _tell(f"reading standard input; end it with {'Ctrl-Z' if os.name == 'nt' else 'Ctrl-D'}.")
    try:
        return (sys.stdin.buffer.read() if given is None else given.encode(errors="surrogateescape")).decode()
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise InputError(f"The input is not UTF-8 (byte {error.start:,}). Convert it with iconv.") from None


def _parse_ids(text: str) -> list[int]:
    """Numbers between spaces or commas, with or without the brackets of a JSON list."""
    inner = re.sub(r"(?s)^\[(.*)]$", r"\1", text.removeprefix("\ufeff").strip()).strip()
    words = re.split(r"\s*,\s*|\s+", inner) if inner else []
    for position, word in enumerate(words, 1):
        if not re.fullmatch("-?[0-9]{1,18}", word):
            raise InputError(f"Item {position:,}, {word!r:.40}, is not an id as `encode` prints them.")
    return list(map(int, words))


def _special_token(value: str) -> tuple[str, int]:
    if not (match := re.fullmatch("(.+)=([0-9]{1,18})", value, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"{value!r:.80} is not TEXT=ID, as in '<|endoftext|>=50256'")
    return match[1], int(match[2])


def _load(arguments: argparse.Namespace, where: str | None = None) -> Any:
    special = dict(arguments.special_token)
    if len(special) < len(set(arguments.special_token)):
        raise InputError("--special-token gives one text two ids. Give each once.")
    patterns = {"split_rule": arguments.split_rule, "split_pattern": arguments.split_pattern}
    try:
        return tk.load(arguments.tokenizer if where is None else where, **patterns, special_tokens=special)
    except OptionError as error:
        message = re.sub(r"\bsplit_(rule|pattern)\b", r"--split-\1", str(error))
        raise OptionError(re.sub(r"\bspecial_tokens\b", "--special-token", message)) from None


def _inspect(arguments: argparse.Namespace) -> str:
    tok = _load(arguments)
    ids, offsets = tok.encode_with_offsets(_read(arguments.text))
    rows = [(id, tok.pieces[id], *span) for id, span in zip(ids, offsets, strict=True)]
    if arguments.json:
        return _json([dict(zip(["id", "piece", "start", "end"], row, strict=True)) for row in rows])
    # The piece comes last, since its width on a terminal is unknown.
    line = "{:>7} {:>7} {:>7}  {}\n".format
    lines = (line(id, start, end, repr(piece)) for id, piece, start, end in rows)
    return line("id", "start", "end", "piece") + "".join(lines)


def _encode(arguments: argparse.Namespace) -> str:
    tok, text = _load(arguments), _read(arguments.text)
    ids = tok.encode(text, bos=arguments.bos, eos=arguments.eos)
    if (back := tok.decode(ids)) != text:
        at = len(os.path.commonprefix([text, back]))  # noqa: RUF071 (texts, not paths)
        _tell(f"From character {at:,}, {text[at : at + 20]!r} will decode as {back[at : at + 20]!r}.")
    return _json(ids) if arguments.json else " ".join(map(str, ids)) + "\n"


def _decode(arguments: argparse.Namespace) -> str:
    tok = _load(arguments)
    text = tok.decode(_parse_ids(_read(" ".join(arguments.ids) if arguments.ids else None)))
    if arguments.json:
        return _json(text)
    return _escaped(text).removesuffix("\n") + "\n" if sys.stdout.isatty() else text


def _verify(arguments: argparse.Namespace) -> str:
    tk.verify(arguments.folder)
    return _json({"ok": True}) if arguments.json else _escaped(f"{arguments.folder} matches its contract.\n")


def _diff(arguments: argparse.Namespace) -> str:
    table = tk.diff(_load(arguments), _load(arguments, arguments.other))
    arguments.status = int(not table.empty)
    if arguments.json:
        return _json({"verdict": table.attrs["verdict"], "changes": table.to_dict("records")})
    return f"{table}\n"


def _gguf(arguments: argparse.Namespace) -> str:
    from .exporting.convert import convert_model

    options = arguments.tokenizer, arguments.allow_differences, arguments.overwrite
    convert_model(arguments.model, arguments.file, arguments.converter, *options)
    return ""


def _workdir(arguments: argparse.Namespace) -> str:
    table = tk.list_workdir(arguments.folder, days=arguments.days)
    if not arguments.json:
        _print(_escaped(_overview(table)))
    stale = table["bytes"][table["state"] == "stale"]
    outcome = f"--remove deletes the stale stages, and frees {stale.sum():,} bytes.\n" * (len(stale) > 0)
    if arguments.remove:
        removed = tk.remove_stale(arguments.folder, days=arguments.days)
        table.loc[table["path"].isin(removed["path"]), "state"] = "removed"
        outcome = f"Stages removed: {len(removed):,}, with {removed['bytes'].sum():,} bytes.\n"
    return _json(json.loads(table.to_json(orient="records"))) if arguments.json else outcome


def _overview(table: Any) -> str:
    """Stages of one kind and state share a line, since there may be thousands."""
    line = "{:>17} {:>7}  {:<10}  {}\n".format
    lines, other = [line("bytes", "stages", "state", "path")], table["kind"] == "other"
    for (kind, state), rows in table[~other].groupby(["kind", "state"]):
        path = rows["path"].iloc[0] if len(rows) == 1 else f"{kind}/*"
        lines.append(line(f"{rows['bytes'].sum():,}", f"{len(rows):,}", state, path))
    lines += [line(f"{row.bytes:,}", "", row.state, row.path) for row in table[other].itertuples()]
    return "".join([*lines, line(f"{table['bytes'].sum():,}", f"{(~other).sum():,}", "", "in all")])


def _init(arguments: argparse.Namespace) -> str:
    from .storage.files import write_bytes

    package, lines = Path(__file__).resolve().parent, []
    root = package / "starter" if (package / "starter").is_dir() else package.parent  # a wheel, or a checkout
    sources = {*root.glob("notebooks/*.ipynb"), *root.glob("params/*.yaml")} - {root / "notebooks/out.ipynb"}
    for source in sorted(sources):
        path, content = Path(arguments.folder).expanduser() / source.relative_to(root), source.read_bytes()
        if path.exists() and path.read_bytes() == content:
            lines.append(f"up to date  {path}\n")
        elif path.exists() and not arguments.force:
            lines.append(f"kept        {path} (it differs; --force replaces it)\n")
        else:
            write_bytes(path, content)
            lines.append(f"wrote       {path}\n")
    return _escaped("".join(lines))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        description="Use and check a tokenizer. To train one, run the notebooks that `init` copies.",
        epilog="Exit status: 0 done, 1 bad input or a failed check, 2 wrong usage.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], str], purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.set_defaults(run=run, json=False, status=0)
        return added

    inspect = command("inspect", _inspect, "show each token of a text with its id and offsets")
    encode = command("encode", _encode, "turn a text into ids")
    decode = command("decode", _decode, "turn ids into text")
    verify = command("verify", _verify, "check an exported folder against its contract")
    diff = command("diff", _diff, "show what changed from one tokenizer to another, and exit 1 if any did")
    gguf = command("gguf", _gguf, "convert a trained model for llama.cpp, with its tokenizer's ids")
    init = command("init", _init, "copy the notebooks and parameter files into a folder")
    workdir = command("workdir", _workdir, "show what a work directory holds, and remove stale stages")
    for each in inspect, encode, decode, diff:
        each.add_argument("tokenizer", metavar="TOKENIZER", help="a saved folder, a file or a hub name")
        lacking = each.add_argument_group("for a file that does not state them").add_argument
        lacking("--split-rule", metavar="NAME", help="gpt2, cl100k, qwen2, o200k or tekken")
        lacking("--split-pattern", metavar="REGEX", help="the same, as a regular expression")
        lacking("--special-token", type=_special_token, action="append", default=[], metavar="TEXT=ID")
    for each in inspect, encode:
        each.add_argument("text", nargs="?", metavar="TEXT", help="default: all of standard input, as UTF-8")
    for each in inspect, encode, decode, verify, diff, workdir:
        each.add_argument("--json", action="store_true", help="print JSON")
    encode.add_argument("--bos", action="store_true", help="begin with the BOS token")
    encode.add_argument("--eos", action="store_true", help="end with the EOS token")
    decode.add_argument("ids", nargs="*", default=[], metavar="ID", help="default: standard input")
    verify.add_argument("folder", metavar="FOLDER", help="a folder that `export` wrote")
    diff.add_argument("other", metavar="OTHER", help="the tokenizer to compare it with")
    gguf.add_argument("model", type=Path, metavar="MODEL", help="a folder that save_pretrained wrote")
    gguf.add_argument("file", type=Path, metavar="FILE", help="the GGUF to write")
    gguf.add_argument("--converter", type=Path, required=True, help="llama.cpp's convert_hf_to_gguf.py")
    gguf.add_argument("--tokenizer", help="the export that the model was trained with; default: MODEL")
    gguf.add_argument("--allow-differences", action="store_true", help="accept llama.cpp's known departures")
    gguf.add_argument("--overwrite", action="store_true", help="replace FILE")
    init.add_argument("folder", metavar="FOLDER", help="it is created if need be")
    init.add_argument("--force", action="store_true", help="replace files that differ")
    workdir.add_argument("folder", nargs="?", metavar="FOLDER", help="or $TOKENIZER_KIT_WORKDIR, or ./work")
    workdir.add_argument("--days", type=float, default=7, help="idle days until a stage is stale; default: 7")
    workdir.add_argument("--remove", action="store_true", help="delete the stale stages after listing them")
    if argv and argv[0] in commands.choices:
        # Before Python 3.12.7, only this accepts a flag between TOKENIZER and TEXT.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def _print(text: str) -> None:
    """In UTF-8 whatever the locale, and with newlines as they are."""
    rest = memoryview(text.encode(errors="backslashreplace"))
    while rest:  # an unbuffered stream may take only a part
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _tell  # type: ignore[assignment]
            _print(arguments.run(arguments))
    except BrokenPipeError:
        # Python flushes once more as it exits, and would report that failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (KitError, OSError) as error:
        _tell(error)
        if arguments.json and arguments.run is _verify:
            _print(_json({"ok": False, "error": str(error)}))
        return 1
    return arguments.status
