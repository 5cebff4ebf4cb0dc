"""What a file's name says of it: that it matches a glob, is hidden, describes the data, or is for tests."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from .files import kind_of

TEST_SPLIT = "a test or validation split"
# Some names describe data however they are written, and some only in capitals.
ABOUT = re.compile(
    r"(?i:((mit|data(set)?)[-_])?(read_?me|(un)?licen[cs]es?|copying)([-_.][a-z]{2}([-_][a-z]{2})?)?"
    r"|cc0[-\d.]*|cc[-_]by[-_\w.]*|apache-2\.0|odc-by|(data(set)?|model)[-_]?card|datasheet|_success)"
    r"|(README|LICEN[CS]E|COPYING|NOTICE)[-_. ].*|NOTICE|SOURCES?|ABOUT|INFO|DESCRIPTION|TERMS.OF.USE"
    r"|ATTRIBUTIONS?|CREDITS|PROVENANCE|CITATION|AUTHORS|CHANGE(S|LOG)|CONTRIBUTING|MANIFEST|VERSION|(MD5|SHA\d*)SUMS"
)
# Text of these names could be data, but not where the data is in tables.
BESIDE_TABLES = re.compile(
    r"(?i:(requirements|change(s|log)|urls|(check|md5|sha\d*)sums?|citation|contributing|authors|notice)\.\w+"
    r"|(sources?|about|info|description|dataset|provenance|attribution|credits)\.(md|rst))|[A-Z_-]{4,}\.md"
)
# Tables of these names could be data, but not where the data is in text files.
BESIDE_TEXT = re.compile(r"(?i)(\w+[-_])?(ids|lang(uage)?s|labels|meta(data)?|index|stat(istic)?s)\.[ct]sv")
ABOUT_TABLE = re.compile(
    r"(manifest|dataset[-_](infos?|dict|metadata)|state|croissant|figures|_?meta(data)?|info|stat(istic)?s"
    r"|schema|config|datapackage)\.json|sample_?submission\.csv",
    re.IGNORECASE,
)
MAPPED_COPY = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")
# `train.py` and `test_x.py` are code, and `testing.md` is a page of a manual.
CODE = re.compile(r".*\.(py|ipynb|[jt]sx?|go|rs|java|kt|[ch](pp)?|cc|cs|rb|php|sh|lua|jl|scala|swift|ya?ml)")
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
TRAIN = re.compile(r"train(ing)?(set|data)?")
TEST = re.compile(
    r"(te?st(ing|[ab])?|val(id(ation|ate)?)?|dev(el(op(ment)?)?|test)?|eval(uation)?|h[eo]ldout)(set|data)?"
)
TEST_MARK = re.compile(rf"\s*({TEST.pattern}|h[eo]ld.out)([\W\d_].*)?", re.IGNORECASE)
FILLER = {"of", "v", "set", "data", "split", "part", "shard"}
Globs = Sequence[str]


def why_filtered(name: str, include: Globs, exclude: Globs) -> str | None:
    if matches(name, exclude):
        return "matches exclude"
    return "does not match include" if include and not matches(name, include) else None


def matches(name: str, patterns: Globs) -> bool:
    """Whether a pattern matches the path, a folder above it, or any one name in it. `*` crosses folders."""
    if not patterns:
        return False
    path = PurePosixPath(name)
    names = [name, *path.parts, *map(str, path.parents[:-1])]
    forms = {form.removeprefix("./").rstrip("/") for p in patterns for form in (p, p.replace("**/", ""))}
    return any(fnmatchcase(one, form) for one in names for form in forms)


def find_other_files(names: Sequence[str], include: Sequence[str]) -> dict[str, str]:
    """Why each file that is no training text is none. A pattern that spells out what it is still reads it."""
    reasons, lasts = {}, [name.rpartition("/")[2] for name in names]
    tables = any(_is_table(last) and not BESIDE_TEXT.fullmatch(last) for last in lasts)
    texts = not tables and any(not (_is_table(last) or _describes(last, True, False)) for last in lasts)
    asked = [one for one in include if one.endswith((".md", ".rst")) or not Path(one).name.startswith("*")]
    for name, last in zip(names, lasts, strict=True):
        if MAPPED_COPY.fullmatch(last):
            reasons[name] = "a cache of the datasets library"
        elif is_hidden(name, include) or (
            _describes(last, tables, texts) and not matches(last, [Path(one).name for one in asked])
        ):
            reasons[name] = "hidden, or describes the data"
    rest = [name for name in names if name not in reasons]
    return reasons | dict.fromkeys(() if names_tests(include) else find_test_splits(rest), TEST_SPLIT)


def names_tests(patterns: Sequence[str]) -> bool:
    """Whether a pattern spells out a test or validation split, and so asks for it."""
    return any(TEST.fullmatch(word) for pattern in patterns for word in _split_words(pattern))


def is_test_mark(value: object) -> bool:
    """Whether a value of a `split` column, or a file's name, starts as `dev` and `test_2` do."""
    return isinstance(value, str) and bool(TEST_MARK.fullmatch(value))


def is_hidden(name: str, include: Sequence[str]) -> bool:
    """Whether it is a file such as `.env`, and no pattern spells out its dot."""
    dotted = [pattern for pattern in include if PurePosixPath(pattern).name.startswith(".")]
    return name.rpartition("/")[2].startswith(".") and not matches(name, dotted)


def find_test_splits(names: Sequence[str]) -> set[str]:
    """The paths that are named as a test or validation split of other data among them.

    A bare name such as `test-00001` shows that. One with more words, such as `wiki.test`, needs a twin.
    """
    marks = {name: list(_find_marks(name)) for name in names if not CODE.fullmatch(name)}
    trains = {mark[1:] for found in marks.values() for mark in found if mark[0]}
    found = set()
    for name in filter(marks.get, marks):
        in_train, table = False, _is_table(name)
        for is_train, folder, before, after in marks[name]:
            in_train |= is_train
            twins = {(folder, before, after), (folder, before, ()), (folder, () if table else before, ())}
            bare = not (before or after or in_train)
            if not is_train and (twins & trains or (bare and (trains or table))):
                found.add(name)
    return found if len(found) < len(names) else set()


def _find_marks(name: str) -> Iterator[tuple[bool, str, tuple[str, ...], tuple[str, ...]]]:
    """For each part of a path that names a split: whether it trains, its folder, and the words around it."""
    parts = name.split("/")
    for depth, part in enumerate(parts[: -1 if name.endswith((".md", ".rst")) else None]):
        format, compression = kind_of(Path(part))
        words = _split_words(part.rsplit(".", bool(format) + bool(compression))[0])
        places = [n for n, word in enumerate(words) if TRAIN.fullmatch(word)]
        tests = [n for n, word in enumerate(words) if TEST.fullmatch(word)]
        for place in (places or tests)[:1]:  # `train_test` holds both splits, and `train_val` trains
            yield bool(places), "/".join(parts[:depth]), tuple(words[:place]), tuple(words[place + 1 :])


def _split_words(name: str) -> list[str]:
    words = WORD.findall(re.sub(r"(?i)(h[eo]ld)[-_ ]?out", r"\1out", name))
    return [word for word in map(str.lower, words) if word not in FILLER]


def _describes(name: str, tables: bool, texts: bool) -> bool:
    if _is_table(name):
        return bool(ABOUT_TABLE.fullmatch(name) or (texts and BESIDE_TEXT.fullmatch(name)))
    stem = re.sub(r"(?i)\.(te?xt|md|markdown|rst|html|cff|bib)$", "", name)
    return bool(ABOUT.fullmatch(stem) or (tables and BESIDE_TABLES.fullmatch(name)))


def _is_table(name: str) -> bool:
    return kind_of(Path(name))[0] not in (None, "text")
