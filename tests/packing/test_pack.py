import json
import pickle
import struct
from itertools import accumulate, chain, pairwise

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import tokenizer_kit as tk
from tests.packing.packed_files import SPLITS, contents, documents, expected, llmc_shards, parquet_rows
from tests.texts import corpus_of
from tests.tokenizer import kinds
from tokenizer_kit.packing import flat as binaries
from tokenizer_kit.packing.flat import Documents, shuffled, write_index
from tokenizer_kit.packing.parquet import best_fit
from tokenizer_kit.storage.shards import map_shards

pytestmark = pytest.mark.usefixtures("small_parts")
FORMATS = ["megatron", "nanogpt", "llmc", "parquet"]


def flat(rows):
    return list(chain.from_iterable(rows))


@pytest.mark.parametrize("format", FORMATS)
def test_every_document_comes_back_as_its_text(tok, corpus, tmp_path, format):
    tk.pack(tok, corpus, tmp_path, format=format)
    packed = pickle.loads(pickle.dumps(tk.open_packed(tmp_path)))
    for split, name in SPLITS.items():
        assert tok.decode_batch(documents(packed, split)) == list(corpus.texts(name))
        # One text spells control tokens.
        assert all(len([id for id in ids if id < 4]) == 1 for ids in documents(packed, split))
    assert packed.manifest["settings"]["tokenizer"] == tok.checksum
    tokens = packed.summary().groupby("source")["tokens"].sum()
    assert tokens["two"] == sum(len(tok.encode(text)) + 1 for text in corpus.texts(source="two"))


@pytest.mark.parametrize("split", SPLITS)
def test_megatron_and_nanogpt_layouts(tok, corpus, tmp_path, split):
    rows = expected(tok, corpus, split)
    count, lengths = len(rows), [len(row) for row in rows]
    for format in ("megatron", "nanogpt"):
        tk.pack(tok, corpus, tmp_path / format, format=format)
        assert np.fromfile(tmp_path / format / f"{split}.bin", "<u2").tolist() == flat(rows)
    starts = [2 * start for start in accumulate([0, *lengths[:-1]])]
    values = [b"MMIDIDX", 1, 8, count, count + 1, *lengths, *starts, *range(count + 1)]
    index = struct.pack(f"<9sQBQQ{count}i{count}q{count + 1}q", *values)
    assert (tmp_path / "megatron" / f"{split}.idx").read_bytes() == index


def test_llmc_layout(tok, corpus, tmp_path):
    assert "llmc for train_gpt2" in repr(tk.pack(tok, corpus, tmp_path, format="llmc"))
    shards = llmc_shards(tmp_path, "train", "<u2")
    assert flat(ids for _, ids in shards) == flat(expected(tok, corpus, "train", [2], []))
    assert {len(ids) for _, ids in shards[:-1]} == {1500}
    assert all(header == (20240520, 1, len(ids), *[0] * 253) for header, ids in shards)


@pytest.mark.parametrize("start", ["empty", "interrupted"])
def test_a_short_last_llmc_shard_is_joined_to_the_one_before(tok, corpus, tmp_path, monkeypatch, start):
    wanted = expected(tok, corpus, "train", [2], [])
    size = (len(flat(wanted)) - 3) // 2
    monkeypatch.setattr(binaries, "LLMC_SHARD_TOKENS", size)
    with monkeypatch.context() as patch:
        if start == "interrupted":
            patch.setattr("tokenizer_kit.storage.manifests.library_versions", lambda: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                tk.pack(tok, corpus, tmp_path, format="llmc")
    assert documents(tk.pack(tok, corpus, tmp_path, format="llmc"), "train") == wanted
    shards = llmc_shards(tmp_path, "train", "<u2")
    assert [ids for _, ids in shards] == [flat(wanted)[:size], flat(wanted)[size:]]
    assert all(header[2] == len(ids) for header, ids in shards)


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eos", [False, True])
def test_marks(tok, corpus, tmp_path, bos, eos):
    tk.pack(tok, corpus, tmp_path, format="parquet", bos=bos, eos=eos)
    rows = expected(tok, corpus, "train", [1] * bos, [2] * eos)
    assert parquet_rows(tmp_path, "train") == [{"input_ids": ids} for ids in rows]


@pytest.mark.parametrize("size", [1, 50, 128, 5000])
@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_fixed_length_sequences_lose_nothing(tok, corpus, tmp_path, packing, size):
    packed = tk.pack(tok, corpus, tmp_path, format="parquet", sequence_length=size, packing=packing)
    wanted, rows, pieces = expected(tok, corpus, "train"), parquet_rows(tmp_path, "train"), []
    assert documents(packed, "train") == wanted
    for row in rows:
        assert sum(row["seq_lengths"]) == size
        edges = [edge for edge in accumulate([0, *row["seq_lengths"]]) if edge <= sum(row["attention_mask"])]
        assert row["labels"] == row["input_ids"][: edges[-1]] + [-100] * (size - edges[-1])
        assert row["attention_mask"] == [1] * edges[-1] + [0] * (size - edges[-1])
        assert row["input_ids"][edges[-1] :] == [3] * (size - edges[-1])
        pieces += [row["input_ids"][low:high] for low, high in pairwise(edges)]
    if packing == "best_fit":
        assert sorted(pieces) == sorted(
            ids[at : at + size] for ids in wanted for at in range(0, len(ids), size)
        )
    else:
        assert flat(pieces) == flat(wanted)
        assert len(rows) == -(-len(flat(wanted)) // size)
        assert not any(2 in piece[:-1] for piece in pieces)


@given(st.lists(st.integers(0, 25), min_size=1, max_size=30))
def test_best_fit_needs_as_many_sequences_as_a_plain_twin(lengths):
    rooms = []
    for rest in sorted((length % 10 for length in lengths if length % 10), reverse=True):
        room = min((room for room in rooms if room >= rest), default=10)
        if room < 10:
            rooms.remove(room)
        rooms.append(room - rest)
    assert best_fit(np.array(lengths), 10)[2] == len(rooms) + sum(length // 10 for length in lengths)


@pytest.mark.parametrize("format", FORMATS)
def test_a_shuffle_depends_on_its_seed_alone(tok, corpus, tmp_path, format):
    def packed(name, **options):
        return documents(tk.pack(tok, corpus, tmp_path / name, format=format, **options), "train")

    plain, first = packed("plain"), packed("first", shuffle_seed=0)
    assert sorted(first) == sorted(plain)
    assert plain != first != packed("other", shuffle_seed=1)
    packed("again", shuffle_seed=0, threads=3)
    assert contents(tmp_path / "again") == contents(tmp_path / "first")


@pytest.mark.parametrize("count", [1, 2, 255, 256, 257, 20_000])
def test_the_shuffle_is_a_permutation_that_mixes(count):
    order = shuffled(np.arange(count), count, 7)
    assert sorted(order) == list(range(count))
    if count > 10_000:
        assert abs(np.corrcoef(order, np.arange(count))[0, 1]) < 0.03
        assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.03


def test_id_70000_never_wraps(tmp_path):
    words = ["<unk>", "<pad>", "<sos>", "<eos>", *(f"w{id}" for id in range(4, 70_001))]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    tok, corpus = tk.load(tmp_path / "vocab.txt"), corpus_of(tmp_path, {"a": ["w70000 w5"]})
    for format in ("megatron", "llmc", "parquet"):
        assert 70_000 in tk.pack(tok, corpus, tmp_path / format, format=format).document("train", 0)
    assert np.fromfile(tmp_path / "megatron" / "train.bin", "<i4").tolist() == [70_000, 5, 3]
    assert (tmp_path / "megatron" / "train.idx").read_bytes()[17] == 4
    assert "llmc for train_llama3.py" in repr(tk.open_packed(tmp_path / "llmc"))
    [(header, ids)] = llmc_shards(tmp_path / "llmc", "train", "<u4")
    assert (header[:3], ids) == ((20240801, 7, 3), [3, 70_000, 5])
    with pytest.raises(tk.OptionError, match="65,535"):
        tk.pack(tok, corpus, tmp_path / "nanogpt", format="nanogpt")
    assert not (tmp_path / "nanogpt").exists()


def test_offsets_are_summed_in_64_bits(tmp_path):
    huge = Documents(np.empty(0), np.full(5, 600_000_000, np.int32), np.zeros(5))
    places = huge.places(huge.offsets[:-1])
    with (tmp_path / "idx").open("wb") as file:
        write_index(file, places, np.dtype("<i4"))
    offsets = struct.unpack_from("<5q", (tmp_path / "idx").read_bytes(), 34 + 5 * 4)
    assert offsets == tuple(2_400_000_000 * number for number in range(5))


def test_stored_truncation_and_padding_are_off(corpus, tmp_path):
    made = kinds.byte_level()
    texts = list(corpus.texts("train"))[:5]
    wanted = [made.encode(text).ids for text in texts]
    made.enable_truncation(8)
    made.enable_padding(length=900)
    assert documents(tk.pack(kinds.written(made, tmp_path), corpus, tmp_path / "out"), "train")[:5] == wanted


def test_lost_text_and_a_missing_eos_are_reported(tmp_path):
    corpus = corpus_of(tmp_path, {"a": ["p\u2581q \u2580", "pp"]})
    lossy = tk.train(tk.build_index(corpus), vocab_size=300, escape_space_mark=False)
    with pytest.warns(tk.KitWarning, match=r"U\+2581 .* has 1\."):
        assert len(tk.pack(lossy, corpus, tmp_path / "ours").lengths("val")) == 0
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "p": 2}))
    with pytest.warns(tk.KitWarning) as caught:
        packed = tk.pack(tmp_path / "vocab.json", corpus, tmp_path / "characters")
    assert documents(packed, "train") == [[2, 1, 1, 1, 1], [2, 2]]
    assert "no EOS" in str(caught[0].message)
    assert "packed data: 4," in str(caught[1].message)
    with pytest.raises(tk.OptionError, match="eos=False"):
        tk.pack(tmp_path / "vocab.json", corpus, tmp_path / "none", eos=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"format": "llmc"},
        {"format": "parquet"},
        {"format": "parquet", "sequence_length": 4},
        {"shuffle_seed": 1},
    ],
)
def test_a_document_without_tokens_keeps_its_number(tmp_path, options):
    (tmp_path / "vocab.txt").write_text("<unk>\n<pad>\n<sos>\n<eos>\na\n")
    corpus = corpus_of(tmp_path, {"a": [" ", "a a", "  "], "b": ["\t"]})
    packed = tk.pack(tmp_path / "vocab.txt", corpus, tmp_path / "out", eos=False, **options)
    assert sorted(documents(packed, "train")) == [[], [], [], [4, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "megatrn"}, "megatron"),
        ({"sequence_length": 8}, "format='parquet'"),
        ({"format": "parquet", "packing": "best_fit"}, "sequence_length"),
        ({"format": "parquet", "sequence_length": 10**12}, "less than"),
    ],
)
def test_bad_options_write_nothing(tok, corpus, tmp_path, options, message):
    with pytest.raises(tk.OptionError, match=message):
        tk.pack(tok, corpus, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_reader_names_what_is_wrong(tok, corpus, tmp_path):
    with pytest.raises(tk.InputError, match="no finished output"):
        tk.open_packed(tmp_path)
    packed = tk.pack(tok, corpus, tmp_path)
    with pytest.raises(tk.OptionError, match="no document 5000"):
        packed.document("train", 5000)
    with pytest.raises(tk.OptionError, match="train, val"):
        packed.document("dev", 0)
    (tmp_path / "val.bin").write_bytes(b"")
    with pytest.raises(tk.StorageError, match=r"val\.bin"):
        tk.open_packed(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        *({"format": format} for format in FORMATS),
        {"format": "parquet", "sequence_length": 48},
        {"format": "parquet", "sequence_length": 48, "packing": "best_fit"},
    ],
    ids=str,
)
def test_windows_cut_the_stream_of_tokens_without_padding(tok, corpus, tmp_path, options):
    packed = tk.pack(tok, corpus, tmp_path, **options)
    marks = ([2], []) if options["format"] == "llmc" else ()
    for split, length, stride in [("train", 100, None), ("val", 33, 32), ("val", 1, 7)]:
        stream = flat(expected(tok, corpus, split, *marks))
        starts = range(0, len(stream) - length + 1, stride or length)
        windows = pickle.loads(pickle.dumps(packed.windows(length, split, stride=stride)))
        assert [window.tolist() for window in windows] == [stream[at : at + length] for at in starts]
        assert len(windows) == len(starts)
        assert windows[-1].dtype == np.int64 and windows[-1].flags.writeable
        assert windows[2:][0].tolist() == windows[np.int64(2)].tolist()
    assert len(pickle.dumps(windows)) < 10_000


def test_a_packed_corpus_is_a_sequence_of_its_training_documents(tok, corpus, tmp_path):
    packed, rows = tk.pack(tok, corpus, tmp_path), expected(tok, corpus, "train")
    assert len(packed) == len(rows)
    assert [ids.tolist() for ids in packed] == rows
    assert [ids.tolist() for ids in packed[-2:]] == rows[-2:]
    with pytest.raises(IndexError, match="no window 100000 in train"):
        packed.windows(8)[100_000]
    for arguments, message in [((0,), "length=0"), ((10**9,), "shorter length"), ((8, "test"), "train, val")]:
        with pytest.raises(tk.OptionError, match=message):
            packed.windows(*arguments)


def test_context_costs_of_a_worked_example(tok, tmp_path):
    """In sequences of 4: AAAB BBBB BC when concatenated, and AAAC BBBB BB by best fit."""
    corpus = corpus_of(tmp_path, {"digits": ["111", "222222", "3"]}, held_out=0)
    packed = tk.pack(tok, corpus, tmp_path / "out", eos=False)
    assert packed.lengths().tolist() == [3, 6, 1]
    costs = packed.context_costs([4])
    assert costs.iloc[0].to_dict() == pytest.approx(
        {
            "context": 4,
            "longer": 1 / 3,
            "truncated: lost": 2 / 10,
            "truncated: padding": 4 / 12,
            "concatenated: cut": 1 / 3,
            "best fit: padding": 2 / 12,
        }
    )
    assert tk.plot.context_costs(costs, Figure().subplots()).lines[1].get_ydata() == pytest.approx([20])
    assert set(tk.plot.packed_lengths(packed, Figure().subplots()).lines[0].get_xdata()) == {1, 3, 6}
    assert packed.examples(tok)["starts with"].tolist() == ["111", "222222", "3"]
    with pytest.raises(tk.OptionError, match="another tokenizer"):
        packed.examples(kinds.written(kinds.byte_level(), tmp_path))
    with pytest.raises(tk.OptionError, match="context_lengths"):
        packed.context_costs([])


def test_a_byte_that_the_vocabulary_lacks_is_counted(tmp_path):
    made = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, []))
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    gappy, text = tk.load(made), "ab\x04a\x04"
    (tmp_path / "in.tsv").write_text(f"1\t{text}\n")
    with pytest.warns(tk.KitWarning, match="Unknown tokens in the packed data: 2"):
        tk.pack(gappy, corpus_of(tmp_path, {"one": [text]}), tmp_path / "packed", eos=False)
    with pytest.warns(tk.KitWarning, match="Unknown tokens in the packed data: 2"):
        tk.pack_retrieval(gappy, tmp_path / "records", passages=tmp_path / "in.tsv", pad_id=0)


def test_long_documents_take_turns_under_a_memory_limit(tok, tmp_path, monkeypatch):
    """The factor is raised, so that 4,000 bytes weigh as 40 MB do."""
    counts = []

    def counting(function, items, *, threads, **options):
        counts.append(threads)
        return map_shards(function, items, threads=1, **options)

    monkeypatch.setattr("tokenizer_kit.packing.building.map_shards", counting)
    monkeypatch.setattr("tokenizer_kit.packing.building._WORKING_BYTES", 120_000)
    for name, text in (("short", "word"), ("long", "word" * 1000)):
        corpus = tk.ingest([text, "more text"])
        tk.pack(tok, corpus, tmp_path / name, threads=2, memory_limit="1GB")
    assert counts == [2, 1]
