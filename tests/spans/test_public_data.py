"""eHealth-KD, WNUT 2017 and XQuAD with six tokenizers."""

import warnings
from collections import Counter
from functools import cache

import pytest
import tokenizers
from huggingface_hub import hf_hub_download

import tokenizer_kit as tk
from tests.texts import prose
from tokenizer_kit.spans.dataset import align_targets

pytestmark = pytest.mark.shared
HUB = ["openai-community/gpt2", "google-bert/bert-base-cased", "FacebookAI/xlm-roberta-base"]
NAMES = ["bpe", "character", "whitespace", *(pytest.param(name, marks=pytest.mark.hub) for name in HUB)]
LOSSLESS = ["bpe", "character", HUB[0]]
OF_TAGS = ("overlap", "discontinuous")
load = cache(tk.load)


@pytest.fixture(scope="module")
def data(shared):
    with warnings.catch_warnings(action="ignore", category=tk.KitWarning):
        return {name: tk.read_annotations(shared / name) for name in ("brat-ehealthkd", "wnut17", "xquad")}


@pytest.fixture(scope="module")
def documents(data):
    return data["brat-ehealthkd"][::2] + data["wnut17"][::8] + data["xquad"][::48]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    (folder / "a.txt").write_text("\n".join(prose(1, documents=50)), encoding="utf-8")
    return tk.build_index(tk.ingest(folder, held_out=0))


@pytest.fixture(scope="module", params=NAMES)
def named(request, index):
    name = request.param
    return name, load(name) if name in HUB else tk.train(index, model_type=name, vocab_size=500)


def test_the_counts_are_those_of_the_files(data):
    def count(name, layer):
        return sum(len(doc.layers[layer]) for doc in data[name])

    assert (count("brat-ehealthkd", "entities"), count("brat-ehealthkd", "relations")) == (3579, 3266)
    assert sum(sum(doc.metadata["skipped"].values()) for doc in data["brat-ehealthkd"]) == 195 + 47
    assert (len(data["wnut17"]), count("wnut17", "entities"), count("xquad", "answers")) == (1287, 1079, 2380)


def test_wnut_tags_come_back_as_the_file_has_them(data, shared):
    lines = (shared / "wnut17" / "emerging.test.annotated").read_text(encoding="utf-8").split("\n")
    labels = sorted({span.label for doc in data["wnut17"] for span in doc.layers["entities"]})
    rows = (tk.to_tags(tk.align(doc), labels=labels) for doc in data["wnut17"])
    assert [tags.names[id] for tags in rows for id in tags.ids[0]] == [
        line.split("\t")[1] for line in lines if line.strip()
    ]


def check_covered(text, original, converted, offsets):
    assert original.label == converted.label
    if isinstance(original, tk.Relation):
        check_covered(text, original.head, converted.head, offsets)
        return check_covered(text, original.tail, converted.tail, offsets)
    for (start, end), (first, stop) in zip(original.slices, converted.slices, strict=True):
        assert not text[start : offsets[first][0]].strip()
        assert not text[offsets[stop - 1][1] : end].strip()


@pytest.mark.parametrize(
    "options", [{"strip": True}, {"max_length": 256, "stride": 16, "strip": False}], ids=["whole", "cut"]
)
def test_every_annotation_is_covered_or_listed(documents, named, options):
    name, tok = named
    for result in align_targets(documents, tok, **options):
        doc, held = result.document, set()
        for window in result.windows:
            assert len(window.ids) <= options.get("max_length", len(window.ids))
            for layer, pairs in window.mapping.items():
                for original, converted in pairs.items():
                    check_covered(doc.text, original, converted, window.offsets)
                    held.add((layer, original))
        lost = {(each.layer, each.annotation) for each in result.lost if each.reason not in OF_TAGS}
        assert lost == {(layer, item) for layer, items in doc.layers.items() for item in items} - held
        assert not (lost and name in LOSSLESS and options["strip"])


@pytest.mark.hub
@pytest.mark.parametrize("name", HUB)
def test_spans_agree_with_char_to_token(documents, name):
    referee = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    compared = 0
    results = tk.align_batch(documents, load(name), strip=True, strict=False, warn=False)
    for result, theirs in zip(results, referee.encode_batch([doc.text for doc in documents]), strict=True):
        (window,) = result.windows
        owners = Counter(at for pair in theirs.offsets for at in range(*pair))
        assert window.ids == theirs.ids
        for original, converted in (
            window.mapping.get("entities") or window.mapping.get("answers", {})
        ).items():
            for (start, end), (first, stop) in zip(original.slices, converted.slices, strict=True):
                assert first == theirs.char_to_token(start), (result.document.id, original)
                assert stop == theirs.char_to_token(end - 1) + owners[end - 1], (result.document.id, original)
                compared += 1
    assert compared > 500
