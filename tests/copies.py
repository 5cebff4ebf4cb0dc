"""Near copies to plant, and their exact similarity as docs/corpora.md defines it, from sets of strings."""

from functools import lru_cache

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}\p{Javanese}"
UNIT = regex.compile(rf"([{UNSPACED}])|[^\s,;{UNSPACED}]*[,;]|[^\s,;{UNSPACED}]+")


@lru_cache(maxsize=1000)
def shingles(text):
    """Runs of three words, longer where repeated. An unspaced character counts as three fifths of a word."""
    units, runs = [(match[0], 3 if match[1] else 5) for match in UNIT.finditer(text)], []
    for start in range(len(units)):
        for stop in range(start + 3, start + 6):
            if sum(weight for _, weight in units[start:stop]) >= 15:
                runs.append(tuple(units[start:stop]))
                break
    found, runs = set(), runs or [tuple(units)]
    for at in range(len(runs)):
        for joined in (1, 2, 4, 8, 16, 32, 64):
            shingle = tuple(runs[min(at + 3 * step, len(runs) - 1)] for step in range(joined))
            if shingle not in found:
                break
        found.add(shingle)
    return found


def jaccard(one, other):
    one, other = shingles(one), shingles(other)
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)


def altered(text, share, generator):
    """`text` with about `share` of its words dropped, replaced or followed by another; one at least."""
    units = list(UNIT.finditer(text))
    for unit in sorted(generator.sample(units, max(1, round(share * len(units)))), key=lambda m: -m.start()):
        other = generator.choice(units)[0]
        text = text[: unit.start()] + generator.choice(["", other, f"{unit[0]} {other}"]) + text[unit.end() :]
    return text
