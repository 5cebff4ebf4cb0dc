import _thread
import signal
import threading
from collections import Counter

import pytest

import tokenizer_kit as tk
from tests import twins
from tests.texts import corpus_of, prose
from tokenizer_kit.corpus.indexing import counting
from tokenizer_kit.corpus.indexing import index as index_module
from tokenizer_kit.storage import shards


def test_figures_of_a_worked_example(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": ["x y y y"], "b": ["東 y"]}))
    assert index.summary().to_numpy().tolist() == [["a", 7, 4, 2], ["b", 5, 2, 2]]
    assert index.most_common(2).to_numpy().tolist() == [[" y", 4], ["x", 1]]
    assert index.rank_frequency().query("source == 'a'")["count"].tolist() == [3, 1]
    assert index.growth().query("source == 'a'").to_numpy().tolist()[-1] == ["a", 4, 2]
    assert index.characters().to_numpy().tolist()[1:] == [
        ["y", "Latin", 4],
        ["x", "Latin", 1],
        ["東", "Han", 1],
    ]


def test_only_training_text_is_counted(tmp_path):
    corpus = corpus_of(tmp_path, {"a": prose(0)}, held_out=0.5, shard_bytes=2000)
    expected = Counter(segment for text in corpus.texts("train") for segment in twins.split(text))
    assert dict(tk.build_index(corpus).most_common(10**6).to_numpy().tolist()) == expected


def test_the_index_is_cached_and_an_interrupted_scan_resumes(tmp_path, monkeypatch):
    corpus = corpus_of(tmp_path, {"a": prose(0)}, shard_bytes=2000)
    monkeypatch.setattr(index_module, "TASK_BYTES", 4000)
    calls, count_segments = [], counting.count_segments

    def interrupted_once(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return count_segments(*arguments, **options)

    monkeypatch.setattr(counting, "count_segments", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        tk.build_index(corpus, threads=1)
    calls[:] = [1] * 10
    resumed = tk.build_index(corpus).stage.manifest
    repeated = len(calls) - 10
    tk.build_index(corpus)
    assert len(calls) == 10 + repeated
    assert tk.build_index(corpus, force_rescan=True).stage.manifest == resumed
    assert len(calls) - 10 - repeated >= repeated + 2


@pytest.mark.parametrize("symbols", [["", "<m>"], ["<m>", "<m>"], "<m>"])
def test_bad_symbols_are_refused(tmp_path, symbols):
    with pytest.raises(tk.OptionError, match="user_symbols"):
        tk.build_index(corpus_of(tmp_path, {"a": ["x"]}), user_symbols=symbols)


def test_an_interrupted_query_is_a_keyboard_interrupt(tmp_path, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt), shards.database(tmp_path, 1) as database:
        query = database.sql("SELECT sum(hash(range)) FROM range(5000000000)")
        threading.Timer(0.3, _thread.interrupt_main).start()
        query.to_arrow_reader().read_all()
