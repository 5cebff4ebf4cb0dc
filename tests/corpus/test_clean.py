"""Cleaning, judged by plain Python: sets of texts, and exact Jaccard similarity."""

import base64
import os
import random
import subprocess
import sys
from itertools import product

import pandas as pd
import pytest

import tokenizer_kit as tk
from tests.copies import altered, jaccard
from tests.texts import HARD, corpus_of, prose
from tokenizer_kit.corpus.corpus import chunks

RANDOM = random.Random(0)
HAN = [chr(0x4E00 + number) for number in range(900)]
ORIGINALS = {
    "prose": prose(1, 40),
    "code": [";".join(f"f({RANDOM.randrange(10**4)})" for _ in range(80)) for _ in range(40)],
    "chinese": ["".join(RANDOM.choices(HAN, k=200)) for _ in range(40)],
}
# Each original is followed, further down, by copies that are ever less like it.
FAMILIES = {
    name: texts + [altered(text, share, RANDOM) for share in (0.01, 0.02, 0.04, 0.2) for text in texts]
    for name, texts in ORIGINALS.items()
}
BLOB = base64.b64encode(RANDOM.randbytes(300)).decode()


def stored(corpus):
    return [path.read_bytes() for path in dict.fromkeys(chunk.path for chunk in chunks(corpus))]


def first_row(corpus):
    return chunks(corpus)[0].table(["row"])["row"][0].as_py()


@pytest.mark.parametrize("dedup", ["exact", "near"])
def test_only_true_copies_of_short_texts_go(tmp_path, dedup):
    others = ["ذهب الولد إلى المدرسة", "الطقس جميل هذا الصباح", "今天天气很好", "他在图书馆看书", *HARD]
    texts = ["yes", "no", "yes", "4|5|61", "7|8|90", *others]
    corpus = corpus_of(tmp_path, {"a": texts})
    assert list(tk.clean(corpus, dedup=dedup).texts()) == texts[:2] + texts[3:]
    assert list(corpus.texts()) == texts


def test_the_record_names_each_removed_document_and_the_copy_that_stayed(tmp_path):
    words = [f"w{number}" for number in range(102)]
    text, near = " ".join(words), " ".join(words[:-10])
    corpus = corpus_of(tmp_path, {"a": ["x", text, "two"], "b": [near, "two", near, "own"]})
    assert corpus.removed().empty
    cleaned = tk.clean(corpus, dedup="near", min_bytes=2)
    record, row = cleaned.removed(), first_row(corpus)
    assert list(cleaned.texts()) == [text, "two", "own"]
    assert record[["source", "row", "bytes", "reason"]].values.tolist() == [
        ["a", row, 1, "too short"],
        ["b", row, len(near), "near copy"],
        ["b", row + 1, 3, "exact copy"],
        ["b", row + 2, len(near), "near copy"],
    ]
    assert record.loc[0, ["similarity", "kept_source", "kept_file", "kept_row"]].isna().all()
    assert record[["similarity", "kept_source", "kept_row"]][1:].values.tolist() == [
        [0.9, "a", row + 1],
        [1, "a", row + 2],
        [0.9, "a", row + 1],
    ]
    assert all(file.endswith("part.parquet") for file in [*record["file"], *record["kept_file"][1:]])
    again = tk.clean(cleaned, max_bytes=3).removed()
    assert again["reason"].tolist() == [*record["reason"], "too long"]


@pytest.mark.parametrize(("name", "similarity"), list(zip(FAMILIES, [0.8, 0.7, 0.9], strict=True)))
def test_near_dedup_equals_comparing_every_pair(tmp_path, name, similarity):
    texts, stays, expected = FAMILIES[name], [], []
    for number, text in enumerate(texts):
        first = next((other for other in stays if jaccard(text, texts[other]) >= similarity), None)
        if first is None:
            stays.append(number)
        else:
            expected.append([number, first, jaccard(text, texts[first])])
    assert 40 < len(stays) < 170
    corpus = corpus_of(tmp_path, {name: texts}, shard_bytes=20_000)
    cleaned = tk.clean(corpus, dedup="near", similarity=similarity)
    record = cleaned.removed()
    record[["row", "kept_row"]] -= first_row(corpus)
    assert record[["row", "kept_row", "similarity"]].values.tolist() == expected
    assert list(cleaned.texts()) == [texts[number] for number in stays]


def test_nothing_goes_for_resembling_a_removed_document(tmp_path):
    chain = [" ".join(f"w{number}" for number in range(start, start + 100)) for start in (0, 8, 16)]
    assert jaccard(*chain[:2]) > 0.8 > jaccard(*chain[::2])
    assert list(tk.clean(corpus_of(tmp_path, {"a": chain}), dedup="near").texts()) == chain[::2]


@pytest.mark.parametrize(("cells", "rows"), [("01", 5), ("01", 100), ("0" * 19 + "1", 100), ("ACGT", 50)])
def test_texts_of_few_words_are_near_copies_only_if_they_are_alike(tmp_path, cells, rows):
    generator = random.Random(1)
    tables = ["\n".join(",".join(generator.choices(cells, k=10)) for _ in range(rows)) for _ in range(30)]
    corpus = corpus_of(tmp_path, {"a": [*tables, tables[0] + " end"]})
    assert list(tk.clean(corpus, dedup="near").texts()) == tables


@pytest.mark.parametrize("times", [2, 3, 4])
def test_a_copy_is_found_however_much_its_text_repeats(tmp_path, times):
    texts = [
        " ".join([f"{own}w{n}" for n in range(100)] * times + [f"{own}x{n}" for n in range(own)])
        for own in range(0, 240, 4)
    ]
    copies = [text.split(" ", 6)[-1] + " a b c d e f" for text in texts]
    corpus = corpus_of(tmp_path, {"a": texts + copies})
    assert list(tk.clean(corpus, dedup="near").texts()) == texts


FORKED = """
import os, signal, tokenizer_kit as tk
def kept(word):
    texts = [" ".join(f"{word}{n}x{k}" for k in range(200)) for n in range(500)]
    return len(list(tk.clean(tk.ingest([*texts, texts[0] + " end"]), dedup="near").texts()))
kept("a")
if not os.fork():
    signal.alarm(30)
    os._exit(kept("b") != 500)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_near_dedup_ends_in_a_forked_child():
    subprocess.run([sys.executable, "-c", FORKED], check=True)


def test_surrounding_space_makes_no_other_document(tmp_path):
    lines = [f"line {number}" for number in range(100)]
    copies = [
        f"{before}{line}{after}" for before, after in [("", "\n"), ("\u3000", " \r\n")] for line in lines
    ]
    assert list(tk.clean(corpus_of(tmp_path, {"a": lines + copies}, held_out=0.3)).texts()) == lines


def test_the_result_does_not_depend_on_threads_memory_or_a_cluster(tmp_path, cluster):
    results = []
    ways = [{"threads": 1}, {"threads": 5}, {"memory_limit": "800MB", "scheduler": cluster}]
    for number, options in enumerate(ways):
        corpus = corpus_of(tmp_path, FAMILIES, workdir=tmp_path / str(number), shard_bytes=30_000)
        results.append(tk.clean(corpus, dedup="near", mask_keys=True, **options))
    for other in results[1:]:
        assert stored(other) == stored(results[0])
        pd.testing.assert_frame_equal(other.removed(), results[0].removed())
    assert tk.clean(corpus, dedup="near", mask_keys=True).fingerprint == results[-1].fingerprint


def test_no_near_copy_is_left_across_the_split(tmp_path):
    def leaks(corpus):
        pairs = product(corpus.texts("train"), corpus.texts("held_out"))
        return sum(jaccard(*pair) >= 0.8 for pair in pairs)

    corpus = corpus_of(tmp_path, {"a": FAMILIES["prose"]}, held_out=0.3)
    cleaned = tk.clean(corpus, dedup="near")
    assert leaks(corpus) > 20
    assert leaks(cleaned) == 0
    for split in ("train", "held_out"):
        assert set() < set(cleaned.texts(split)) < set(corpus.texts(split))


def test_texts_that_masking_makes_equal_stay_on_one_side(tmp_path):
    corpus = corpus_of(tmp_path, {"a": [f"ask u{number}@example.org" for number in range(40)]}, held_out=0.5)
    cleaned = tk.clean(corpus, dedup=None, mask_emails=True)
    sizes = [len(list(cleaned.texts(split))) for split in ("train", "held_out")]
    assert min(sizes) == 0 < 10 < max(sizes)
    assert cleaned.removed()["reason"].tolist() == ["copy across the split"] * (40 - max(sizes))


def test_supplemental_text_is_untouched_and_outlives_its_copies(tmp_path):
    text = ORIGINALS["prose"][0]
    supplemental = ["x", "x", text, text + " more", "ask me@example.org", "d\xc3\xa9j\xc3\xa0 vu", BLOB]
    corpus = corpus_of(
        tmp_path, {"a": [text + " too", *supplemental[4:6], "own"], "supplemental": supplemental}
    )
    options = {"min_bytes": 2, "max_blob_share": 0, "repair": True, "mask_emails": True, "mask_keys": True}
    cleaned = tk.clean(corpus, dedup="near", **options)
    assert list(cleaned.texts("train", source="supplemental")) == supplemental
    assert list(cleaned.texts(source="a")) == ["own"]
    assert cleaned.removed()["kept_source"].tolist() == ["supplemental"] * 3
    assert cleaned.skipped().empty


@pytest.mark.parametrize(
    ("option", "limit", "reason", "stays", "goes"),
    [
        ("min_bytes", 4, "too short", "éé", "abc"),
        ("max_bytes", 3, "too long", "abc", "éé"),
        ("max_control_share", 0.25, "control characters", "é\x00\t\r\n\x0c", "ab\x1b\ufffd"),
        ("max_repeated_share", 0.3, "repeated lines", "if a {\n}\nif b {\n}\n\n\n", "buy\n buy\r\nnow"),
        ("max_blob_share", 0.5, "encoded blob", "src/Main/Http2ClientFactory_" * 9, f"data:{BLOB}"),
        ("max_blob_share", 0.5, "encoded blob", "-" * 80 + "1" * 80, RANDOM.randbytes(60).hex()),
    ],
    ids=lambda value: value if str(value).startswith("m") else "",
)
def test_a_filter_removes_only_what_is_past_its_limit(tmp_path, option, limit, reason, stays, goes):
    cleaned = tk.clean(corpus_of(tmp_path, {"a": [goes, stays]}), **{option: limit})
    assert list(cleaned.texts()) == [stays]
    assert cleaned.removed()["reason"].tolist() == [reason]


EDITS = {
    "repair": {"d\xc3\xa9j\xc3\xa0 vu\nit\xe2\u20ac\u2122s\r\n東京 é": "déjà vu\nit\u2019s\r\n東京 é"},
    "mask_emails": {
        "To a.b+c@mail.example.org.": "To <EMAIL>.",
        "请写信到me@example.org谢谢": "请写信到<EMAIL>谢谢",
    },
    "mask_keys": {
        f"id = AKIA{'X7' * 8};": "id = <KEY>;",
        f"secret: '{BLOB[:40]}'": "secret: '<KEY>'",
        f"commit {RANDOM.randbytes(20).hex()}\n": "commit <KEY>\n",
    },
}
HARMLESS = [
    *HARD,
    "SÃO PAULO “é” &amp;",
    "@property\na @ b.T",
    "AbstractHttp2ConnectionHandlerBuilderFactory",
]


@pytest.mark.parametrize("option", EDITS)
def test_an_edit_changes_only_its_own_cases_and_says_so(tmp_path, option):
    texts = HARMLESS + [text for cases in EDITS.values() for text in cases]
    cleaned = tk.clean(corpus_of(tmp_path, {"a": texts}), **{option: True})
    expected = [EDITS[option].get(text, text) for text in texts]
    assert list(cleaned.texts()) == expected
    assert cleaned.skipped()["count"].tolist() == [len(EDITS[option])]
    [summary] = cleaned.summary().values.tolist()
    assert (summary[3], summary[-1]) == (len("".join(expected).encode()), len(EDITS[option]))


def test_a_corpus_trains_after_losing_a_whole_source(tmp_path):
    texts = ORIGINALS["prose"]
    cleaned = tk.clean(corpus_of(tmp_path, {"a": texts, "mirror": texts}))
    assert cleaned.summary()["documents"].tolist() == [40, 0]
    alone = corpus_of(tmp_path / "alone", {"a": texts})
    pieces = [list(tk.train(tk.build_index(each), vocab_size=350).pieces) for each in (cleaned, alone)]
    assert pieces[0] == pieces[1]


def test_options_as_a_shell_spells_them_and_mistakes(tmp_path):
    corpus = corpus_of(tmp_path, {"a": ["one", "one"]})
    assert tk.clean(corpus, dedup="false") is corpus
    assert list(tk.clean(corpus, dedup=True).texts()) == ["one"]
    with pytest.raises(tk.InputError, match=r"every document \(2 too short\)"):
        tk.clean(corpus, min_bytes=4)
    for options in ({"dedup": "fuzzy"}, {"similarity": 0.5}, {"min_bytes": 3, "max_bytes": 2}):
        with pytest.raises(tk.OptionError, match=next(iter(options))):
            tk.clean(corpus, **options)


@pytest.mark.parametrize("name", ["work?", "work*", "wor[k]1", "source=1"])
def test_a_work_directory_is_no_glob(tmp_path, name):
    def run(workdir):
        corpus = tk.ingest(["one text", "a", "one more text"], workdir=tmp_path / workdir, held_out=0)
        cleaned = tk.clean(corpus, min_bytes=2)
        counts = tk.build_index(cleaned).most_common()
        return list(cleaned.texts()), len(cleaned.removed()), counts.values.tolist()

    assert run("work1") == run(name)
