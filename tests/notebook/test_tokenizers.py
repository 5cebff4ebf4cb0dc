import shutil

import pytest

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tokenizer_kit import notebook as nb


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
def test_given_then_last_trained_then_default(shown, small_source, tmp_path):
    corpus = tk.ingest(small_source)
    default = nb.find_tokenizer(source=small_source)
    assert default.checksum == tk.train(tk.build_index(corpus)).checksum
    nb.find_tokenizer(source=small_source)

    small = tk.train(tk.build_index(corpus), vocab_size=300)
    shutil.rmtree(nb.keep_tokenizer(small, corpus, output_dir=tmp_path / "out"))
    assert nb.find_tokenizer().checksum == small.checksum
    assert nb.find_tokenizer(default.save(tmp_path / "given")).checksum == default.checksum

    origins = ["the default", "the default", "the last result of train.ipynb", "the tokenizer given"]
    for origin, output in zip(origins, shown, strict=True):
        assert output["text/plain"].startswith(f"Using {origin}")


def test_a_damaged_default_is_not_passed_over(small_source):
    corpus = tk.ingest(small_source)
    nb.keep_tokenizer(tk.train(tk.build_index(corpus), vocab_size=300), corpus)
    (corpus.workdir / "default-tokenizer" / "manifest.json").unlink()
    with pytest.raises(tk.InputError, match="default-tokenizer has no manifest"):
        nb.find_tokenizer(source=small_source)


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
def test_what_is_trained_on_the_side_keeps_to_the_memory_limit(shown, small_source):
    ours = nb.find_tokenizer(source=small_source, memory_limit="1GB")
    assert ours.info["settings"]["memory_limit"] == 10**9


def test_no_tokenizer_is_trained_beside_those_to_compare(shown, small_source, tmp_path, variables):
    given = {}
    for name in ("byte_level", "wordpiece"):
        (tmp_path / name).mkdir()
        given[name] = str(kinds.written(getattr(kinds, name)(), tmp_path / name))
    exec(f"tokenizers: dict = {given!r}", variables)
    corpus = tk.ingest(small_source)
    assert nb.find_tokenizer(source=small_source).checksum == tk.load(given["byte_level"]).checksum
    assert not (corpus.workdir / "model").exists()
