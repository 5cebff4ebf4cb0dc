"""Tiny models built here, and a few from the hub."""

import json
import math

import pytest
import tokenizers

import tokenizer_kit as tk

REASON = "needs the extra tokenizer-kit[models]"
torch = pytest.importorskip("torch", reason=REASON)

import transformers  # noqa: E402

from tests.models.tiny import CHAT, FAMILIES, NEW, OLD, SMALL, SPECIALS, byte_level, reopened, saved  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def old():
    return byte_level(OLD, 300)


@pytest.fixture(scope="module")
def new():
    return byte_level(OLD + NEW, 341, ["</s>", "<pad>", "<mask>", "<s>"])


def pairs(old, new):
    return zip(*[(id, old.vocab[name]) for name, id in new.vocab.items() if name in old.vocab], strict=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_shared_rows_are_copied_and_new_ones_are_the_mean_of_their_split(family, old, new, tmp_path):
    before = saved(tmp_path / "old", old, family, torch.bfloat16)
    result = tk.transplant(tmp_path / "old", new, tmp_path / "new")
    after, (ours, theirs) = reopened(before, tmp_path / "new"), map(list, pairs(old, new))
    piece = new.tokenize("x " + "".join(filter(str.isalpha, NEW[0].split()[0])))[1]
    split = [token.id for token in old.backend_tokenizer.model.tokenize(piece)]
    assert len(split) > 1
    for name, tensor in before.state_dict().items():
        now = after.state_dict()[name]
        assert now.dtype == tensor.dtype
        if len(old) in tensor.shape:
            tensor, now = tensor.squeeze(), now.squeeze()
            assert torch.equal(now[ours], tensor[theirs])
            assert torch.equal(now[new.vocab[piece]], tensor[split].float().mean(0).to(now.dtype))
        else:
            assert torch.equal(now, tensor)
    assert after.config.architectures == [type(before).__name__]
    assert (after.config.bos_token_id, after.config.eos_token_id) == (3, 0)
    assert (result.copied_rows, result.new_rows) == (len(ours), len(new) - len(ours))
    assert result.megabytes_after == pytest.approx(
        sum(each.nbytes for each in after.parameters()) / 1e6, 0.01
    )
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path / "new")
    assert (auto.chat_template, auto.eos_token) == (CHAT, "</s>")
    assert auto.encode(NEW[0]) == new.encode(NEW[0]) == tk.load(tmp_path / "new").encode(NEW[0])


def test_another_family_is_matched_by_bytes_and_roles(old, tmp_path):
    before = saved(tmp_path / "old", old).get_input_embeddings().weight
    tok = tk.train(tk.build_index(tk.ingest(OLD)), vocab_size=400)
    with pytest.warns(tk.KitWarning, match="chat template"):
        tk.transplant(tmp_path / "old", tok, tmp_path / "new")
    after = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "new")
    rows, word = (
        after.get_input_embeddings().weight,
        next(p for p in tok.pieces if f"Ġ{p[1:]}" in old.vocab and p[0] == "▁" and p[2:]),
    )
    assert torch.equal(rows[tok.piece_to_id(word)], before[old.vocab[f"Ġ{word[1:]}"]])
    assert torch.equal(rows[tok.piece_to_id("<0x41>")], before[old.vocab["A"]])
    assert torch.equal(rows[tok.bos_id], before[old.bos_token_id])
    assert (after.config.bos_token_id, after.generation_config.pad_token_id) == (tok.bos_id, tok.pad_id)


@pytest.mark.parametrize("way", ["extend", "prune", "twice", "bpe", "byte_bpe"])
def test_a_mask_in_a_prompt_is_still_one_token(way, tmp_path):
    plain = byte_level(OLD, 300)
    plain.chat_template = None
    saved(tmp_path / "old", plain, "classifier")
    tok, index = tmp_path / "old", tk.build_index(tk.ingest(NEW))
    if way in ("extend", "twice"):
        tok = tk.extend(tok, index, new_pieces=20, keep=[])
    if way in ("prune", "twice"):
        tok = tk.prune(tok, index, vocab_size=290)
    if trained := "bpe" in way:
        index = tk.build_index(index.corpus, **({"split_rule": "gpt2"} if way == "byte_bpe" else {}))
        tok = tk.train(index, vocab_size=320, model_type=way, special_tokens=["<mask>"])
    folders = [tk.transplant(tmp_path / "old", tok, tmp_path / "new").folder]
    for folder in folders if trained else [*folders, tk.export(tok, tmp_path / "export").folder]:
        assert "<mask>" in transformers.AutoTokenizer.from_pretrained(folder).tokenize("tea <mask> x")


@pytest.mark.parametrize("shard", ["10KB", "1GB"])
def test_the_pooler_beside_a_masked_head_is_kept(shard, old, new, tmp_path):
    whole = transformers.BertForPreTraining(transformers.BertConfig(vocab_size=len(old), **SMALL))
    whole.save_pretrained(tmp_path / "old", max_shard_size=shard)
    old.save_pretrained(tmp_path / "old")
    config = tmp_path / "old" / "config.json"
    config.write_text(config.read_text().replace("BertForPreTraining", "BertForMaskedLM"))
    tk.transplant(tmp_path / "old", new, tmp_path / "new")
    after = reopened(whole, tmp_path / "new")
    assert torch.equal(after.bert.pooler.dense.weight, whole.bert.pooler.dense.weight)
    assert torch.equal(after.cls.seq_relationship.weight, whole.cls.seq_relationship.weight)


def test_a_padded_table_stays_padded_and_weights_keep_their_precision(old, new, tmp_path):
    before = saved(tmp_path / "old", old, vocab_size=320)
    config = tmp_path / "old" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "float16"}))
    tk.transplant(tmp_path / "old", old, tmp_path / "out")
    assert torch.equal(
        reopened(before, tmp_path / "out", dtype=torch.float32).lm_head.weight, before.lm_head.weight
    )
    assert tk.transplant(tmp_path / "old", new, tmp_path / "out", overwrite=True).new_rows >= 41
    assert reopened(before, tmp_path / "out").config.vocab_size == 384


def test_every_id_of_the_generation_config_moves(old, new, tmp_path):
    saved(tmp_path / "old", old)
    gone = next(id for name, id in old.vocab.items() if name not in new.vocab)
    given = {"eos_token_id": [2, 3], "suppress_tokens": [0, gone], "bad_words_ids": [[0, 2], [3, gone]]}
    (tmp_path / "old" / "generation_config.json").write_text(
        json.dumps(given | {"sequence_bias": [[[0], 2.0]]})
    )
    with pytest.warns(tk.KitWarning, match="is written without"):
        tk.transplant(tmp_path / "old", new, tmp_path / "new")
    found = json.loads((tmp_path / "new" / "generation_config.json").read_text())
    assert [found[key] for key in [*given, "sequence_bias"]] == [[0, 2], [3], [[3, 0]], [[[3], 2.0]]]


@pytest.mark.parametrize("family", ["tied", "untied", "bias", "masked"])
def test_steps_change_only_the_new_rows(family, old, new, tmp_path):
    model = saved(tmp_path / "old", old, family, torch.float16)
    tk.transplant(tmp_path / "old", new, tmp_path / "plain")
    result = tk.transplant(tmp_path / "old", new, tmp_path / "tuned", corpus=NEW, steps=20)
    plain, tuned = (reopened(model, tmp_path / name).state_dict() for name in ("plain", "tuned"))
    shared = list(next(pairs(old, new)))
    for name, tensor in plain.items():
        kept = shared if len(tensor) == len(new) else slice(None)
        assert tuned[name].dtype == torch.float16 and torch.equal(tensor[kept], tuned[name][kept])
        assert torch.equal(tensor, tuned[name]) == (len(tensor) != len(new))
    assert len(result.losses) == 20
    if result.causal:
        assert tk.bits_per_byte(tmp_path / "tuned", NEW[:5]) < tk.bits_per_byte(tmp_path / "plain", NEW[:5])


@pytest.mark.parametrize("family", ["tied", "bias"])
def test_frequencies_start_better_than_the_mean(family, old, new, tmp_path):
    saved(tmp_path / "old", old, family)
    tk.transplant(tmp_path / "old", new, tmp_path / "mean")
    tk.transplant(tmp_path / "old", new, tmp_path / "frequency", "frequency", NEW[5:])
    assert tk.bits_per_byte(tmp_path / "frequency", NEW[:5]) < tk.bits_per_byte(tmp_path / "mean", NEW[:5])


def test_refusals_leave_no_folder(old, new, tmp_path):
    out = tmp_path / "out"
    saved(tmp_path / "roberta", old, "masked")
    saved(tmp_path / "t5", old, "t5")
    with pytest.raises(tk.InputError, match="positions from its pad id"):
        tk.transplant(tmp_path / "roberta", byte_level(OLD, 300, SPECIALS[::-1]), out)
    with pytest.raises(tk.OptionError, match="corpus="):
        tk.transplant(tmp_path / "t5", new, out, steps=1)
    with pytest.raises(tk.OptionError, match="T5ForConditionalGeneration"):
        tk.transplant(tmp_path / "t5", new, out, corpus=NEW, steps=1)
    with pytest.raises(tk.StorageError, match="other files"):
        tk.transplant(tmp_path / "t5", new, tmp_path / "roberta")
    with pytest.raises(tk.InputError, match="causal"):
        tk.bits_per_byte(tmp_path / "roberta", OLD)
    assert not out.exists()


def test_a_models_own_code_is_never_run(old, tmp_path):
    saved(tmp_path / "old", old)
    (tmp_path / "old" / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "old" / "config.json").write_text(json.dumps(own))
    with pytest.raises(tk.InputError, match="own code"):
        tk.transplant(tmp_path / "old", old, tmp_path / "new")
    assert not (tmp_path / "ran").exists()


def test_a_device_for_a_live_model_is_refused(old):
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=old.vocab_size)
    with pytest.raises(tk.OptionError, match="for a stored model"):
        tk.bits_per_byte(transformers.GPT2LMHeadModel(config), ["text"], tokenizer=old, device="cpu")


def test_bits_per_byte_is_the_librarys_loss_over_the_bytes(old, tmp_path):
    model, texts = saved(tmp_path, old, initializer_range=0.5), ["tea", "a longer one, with é", "x"]
    rows = [torch.tensor([[0, *old.encode(text)]]) for text in texts]
    nats = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in rows)
    expected = pytest.approx(nats / math.log(2) / len("".join(texts).encode()), rel=1e-5)
    assert tk.bits_per_byte(tmp_path, [*texts, ""]) == expected
    assert tk.bits_per_byte(model.train(), texts, tokenizer=old) == expected
    assert model.training


@pytest.mark.parametrize("context", [None, 2, 7])
def test_each_token_of_a_long_text_counts_once(context, old, tmp_path):
    model = saved(tmp_path, old)
    model.lm_head.weight.data.zero_()
    expected = len(old.encode(OLD[0])) * math.log2(len(old)) / len(OLD[0])
    assert tk.bits_per_byte(model, OLD[:1], tokenizer=old, context=context) == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("loss", ["case", "unknown", "dropped"])
def test_text_that_the_tokenizer_loses_is_refused(loss, old, tmp_path):
    model = saved(tmp_path, old)
    pieces = {"<s>": 0, "<unk>": 1, "t": 2, "e": 3, "a": 4}
    own = tokenizers.Tokenizer(
        tokenizers.models.BPE(pieces, [], unk_token=None if loss == "dropped" else "<unk>")
    )
    own.normalizer, own.decoder = tokenizers.normalizers.Lowercase(), tokenizers.decoders.Fuse()
    lossy = transformers.PreTrainedTokenizerFast(tokenizer_object=own, bos_token="<s>")
    assert tk.bits_per_byte(model, ["tea"], tokenizer=lossy) > 0
    with pytest.raises(tk.InputError, match="loses part of 1 of 2"):
        tk.bits_per_byte(model, ["Tea" if loss == "case" else "te가", "tea"], tokenizer=lossy)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "google-t5/t5-small"])
def test_a_pruned_model_of_the_hub_gives_the_same_states(name, tmp_path):
    text = "The house is small, and the garden is large."
    tk.transplant(
        name, tk.prune(name, tk.build_index(tk.ingest([text], held_out=0)), vocab_size=5000), tmp_path
    )
    states = []
    for where in (name, tmp_path):
        model = transformers.AutoModel.from_pretrained(where)
        model = model.encoder if model.config.is_encoder_decoder else model
        ids = transformers.AutoTokenizer.from_pretrained(where)(text, return_tensors="pt").input_ids
        states.append(model(ids).last_hidden_state)
    assert torch.equal(*states)
