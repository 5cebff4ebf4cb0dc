"""A transplant is the same model, whole."""

import json
import subprocess
import sys

import pytest
import tokenizers

import tokenizer_kit as tk
from tokenizer_kit.models import loading

torch = pytest.importorskip("torch", reason="needs the extra tokenizer-kit[models]")

import transformers  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402

from tests.models.families import build, judge  # noqa: E402
from tests.models.tiny import NEW, OLD, SMALL, byte_level, saved  # noqa: E402


@pytest.fixture(scope="module")
def old():
    torch.set_num_threads(1)
    return byte_level(OLD, 300)


@pytest.fixture(scope="module")
def new():
    return byte_level(OLD + NEW, 341)


@pytest.fixture(scope="module")
def index():
    return tk.build_index(tk.ingest(OLD))


def store(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def weights(folder):
    return {key: value for path in folder.glob("*.safetensors") for key, value in load_file(path).items()}


def same(one, other):
    return one.keys() == other.keys() and all(one[key].equal(other[key]) for key in one)


def test_a_folder_that_was_trained_since_is_not_overwritten(old, new, tmp_path):
    model = saved(tmp_path / "old", old)
    folder = tk.transplant(tmp_path / "old", new, tmp_path / "new").folder
    trained = type(model).from_pretrained(folder)
    trained.lm_head.weight.data += 1
    trained.save_pretrained(folder, max_shard_size="10KB")
    before = weights(folder)
    with pytest.raises(tk.StorageError, match="overwrite=True"):
        tk.transplant(tmp_path / "old", new, folder)
    assert same(weights(folder), before)


@pytest.mark.parametrize("name", ["Gemma4ForCausalLM", "MptForCausalLM"])
def test_every_table_that_goes_by_token_follows(name, tmp_path):
    assert judge(name, tmp_path) == ["right", "right"]


@pytest.mark.parametrize("steps", [0, 4])
def test_other_tensors_and_files_arrive_bit_for_bit(steps, old, new, tmp_path):
    linear = {
        f"linear_{name}": 2 for name in ("num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim")
    }
    sizes = SMALL | linear | {"num_hidden_layers": 4, "num_key_value_heads": 2, "head_dim": 32}
    model = transformers.Qwen3_5ForCausalLM(transformers.Qwen3_5TextConfig(vocab_size=300, **sizes))
    folder = store(model.bfloat16(), old, tmp_path / "old")
    before = weights(folder) | {"mtp.fc.weight": torch.randn(32, 64).bfloat16()}
    wide = {key: torch.rand(tensor.shape) for key, tensor in before.items() if key.endswith("A_log")}
    save_file(before := before | wide, folder / "model.safetensors", {"format": "pt"})
    files = ["LICENSE", "1_Pooling/config.json", "preprocessor_config.json", "chat_template.jinja"]
    for name in [*files[:3], "onnx/model.onnx"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("{}")
    own = tk.extend(folder, tk.build_index(tk.ingest(NEW)), new_pieces=30, keep=[])
    training = {"corpus": NEW, "steps": steps, "keep": OLD} if steps else {}
    with pytest.warns(tk.KitWarning, match="copies of the old weights: onnx"):
        after = weights(tk.transplant(folder, own, tmp_path / "new", **training).folder)
    assert wide and after.keys() == before.keys()
    for key, tensor in before.items():
        assert after[key].dtype == tensor.dtype and after[key][: len(tensor)].equal(tensor)
    assert all((tmp_path / "new" / name).read_bytes() == (folder / name).read_bytes() for name in files)


def test_pickled_weights_give_the_same_result(old, new, tmp_path):
    model = saved(tmp_path / "old", old, "untied")
    old.save_pretrained(tmp_path / "bin")
    model.config.save_pretrained(tmp_path / "bin")
    torch.save(model.state_dict(), tmp_path / "bin" / "pytorch_model.bin")
    folders = [tk.transplant(tmp_path / name, new, tmp_path / f"{name}2").folder for name in ("old", "bin")]
    assert same(*map(weights, folders))


@pytest.mark.parametrize("name", ["Granite", "Cohere", "Gemma2"])
def test_a_corpus_alone_gives_new_pieces_their_share_of_the_final_logits(name, old, new, tmp_path):
    kind = getattr(transformers, f"{name}ForCausalLM")
    scaling = {"Granite": {"logits_scaling": 8}, "Gemma2": {"final_logit_softcapping": 5.0}}.get(name, {})
    torch.manual_seed(0)
    sizes = SMALL | {"num_key_value_heads": 2, "eos_token_id": 2, "bos_token_id": 0}
    folder = store(kind(kind.config_class(vocab_size=300, **sizes, **scaling)), old, tmp_path / "old")
    after = kind.from_pretrained(tk.transplant(folder, new, tmp_path / "new", corpus=NEW).folder)
    fresh = torch.tensor([id for piece, id in new.vocab.items() if piece not in old.vocab])
    ids = torch.tensor([new.encode(text)[:40] for text in NEW])
    expected = after(ids).logits.softmax(-1)[..., fresh].sum(-1).mean().item()
    assert expected == pytest.approx(torch.isin(ids, fresh).float().mean().item(), rel=0.25)


@pytest.mark.parametrize("given", [{"temperature": 0.7}, {"stop_strings": ["\n"]}, "MptForCausalLM"])
def test_unusual_configs_are_trained_and_measured(given, old, new, tmp_path):
    folder = tmp_path / "old"
    if isinstance(given, dict):
        saved(folder, old)
        (folder / "generation_config.json").write_text(json.dumps(given))
    else:
        config = transformers.MptConfig(d_model=16, n_heads=2, n_layers=1, max_seq_len=32, vocab_size=300)
        store(transformers.MptForCausalLM(config), old, folder)
    result = tk.transplant(folder, new, tmp_path / "new", corpus=NEW, steps=4, rank=2, keep=OLD)
    assert len(result.losses) == 4 and tk.bits_per_byte(result.folder, NEW[:2]) > 0
    if isinstance(given, dict):
        assert json.loads((result.folder / "generation_config.json").read_bytes()) == given


def test_a_gpu_gets_the_models_own_precision(old, new, tmp_path, monkeypatch):
    saved(tmp_path / "old", old, dtype=torch.float16)
    with pytest.raises(tk.OptionError, match="device='cuda:99'"):
        tk.transplant(tmp_path / "old", new, tmp_path / "new", corpus=NEW, device="cuda:99")
    opened = []

    def open_as_on_gpu(device, checkpoint, **options):
        opened.append(loading.open_on(torch.device("meta"), checkpoint, **options).dtype)
        return loading.open_model(checkpoint, opened[-1])

    monkeypatch.setattr("tokenizer_kit.models.tuning.open_on", open_as_on_gpu)
    result = tk.transplant(tmp_path / "old", new, tmp_path / "new", corpus=NEW, steps=30, rank=2, keep=OLD)
    assert opened == [torch.float16] and sum(result.losses[-9:]) < sum(result.losses[:9])
    assert all(
        each.dtype == torch.float16 and each.isfinite().all() for each in weights(result.folder).values()
    )


def test_the_manifests_steps_repeat_a_run_of_minutes(old, new, tmp_path):
    saved(tmp_path / "old", old)
    given = {"corpus": NEW, "keep": [], "rank": 8}
    timed = tk.transplant(tmp_path / "old", new, tmp_path / "timed", minutes=0.005, **given)
    steps = json.loads((timed.folder / "manifest.json").read_bytes())["settings"]["steps"]
    assert f"{steps} steps trained the new rows and updates of rank 8." in str(timed)
    given["steps"] = steps
    assert same(
        weights(timed.folder),
        weights(tk.transplant(tmp_path / "old", new, tmp_path / "again", **given).folder),
    )


PEAK = """
import psutil, sys, threading, time, tokenizer_kit as tk
def own(): return (memory := psutil.Process().memory_info()).rss - memory.shared
def watch():
    while True: seen.append(own()); time.sleep(0.005)
tk.transplant("small", "tok", "a")
seen = [own()]
threading.Thread(target=watch, daemon=True).start()
tk.transplant("large", "tok", "b")
print(max(seen) - seen[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="tells mapped files from the process's own memory")
def test_without_training_the_model_is_never_whole_in_memory(old, new, tmp_path):
    saved(tmp_path / "small", old)
    sizes = SMALL | {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 16}
    store(
        transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=300, **sizes)),
        old,
        tmp_path / "large",
    )
    new.save_pretrained(tmp_path / "tok")
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK], cwd=tmp_path))
    stored = [tmp_path / name / "model.safetensors" for name in ("large", "b")]
    size = stored[0].stat().st_size
    for path in stored:
        path.unlink()
    assert peak < size / 3


@pytest.mark.parametrize("model_type", ["bpe", "byte_bpe"])
@pytest.mark.parametrize(
    ("family", "single", "pair", "types"),
    [("t5", "$A </s>", "$A </s> $B </s>", None), ("classifier", "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", 1)],
)
def test_our_tokenizer_is_framed_as_the_models_was(family, single, pair, types, model_type, index, tmp_path):
    old = byte_level(OLD, 300)
    marks = [("<s>", 0), ("</s>", 2)]
    old.backend_tokenizer.post_processor = tokenizers.processors.TemplateProcessing(single, pair, marks)
    old.model_max_length, old.chat_template = 48, None
    old.init_kwargs["model_input_names"] = old.model_input_names = old.model_input_names + [
        "token_type_ids"
    ] * bool(types)
    saved(tmp_path / "old", old, family)
    tok = tk.train(index, vocab_size=400, model_type=model_type)
    folder = tk.transplant(tmp_path / "old", tok, tmp_path / "new").folder
    auto, start = transformers.AutoTokenizer.from_pretrained(folder), [tok.bos_id] * bool(types)
    first, second = [*start, *tok.encode("tea"), tok.eos_id], [*tok.encode("x"), tok.eos_id]
    assert (auto.encode("tea"), auto.encode("tea", "x")) == (first, first + second)
    assert auto("tea", "x").get("token_type_ids") == (types and [0] * len(first) + [1] * len(second))
    assert len(auto.encode(OLD[0], truncation=True)) == 48


def test_a_causal_model_generates_from_all_that_its_tokenizer_returns(old, index, tmp_path):
    saved(tmp_path / "old", old)
    tok = tk.train(index, vocab_size=400, special_tokens=["<s>", "</s>"])
    folder = tk.transplant(tmp_path / "old", tok, tmp_path / "new").folder
    inputs = transformers.AutoTokenizer.from_pretrained(folder)("tea", return_tensors="pt")
    assert set(inputs) == set(old("tea")) == {"input_ids", "attention_mask"}
    written = transformers.AutoModelForCausalLM.from_pretrained(folder).generate(**inputs, max_new_tokens=1)
    assert written.shape[1] == inputs.input_ids.shape[1] + 1


def test_the_chat_template_comes_along_where_its_markers_exist(old, index, tmp_path):
    saved(tmp_path / "old", old)
    tok = tk.train(index, vocab_size=400, special_tokens=["<s>", "</s>"])
    folder = tk.transplant(tmp_path / "old", tok, tmp_path / "new").folder
    ids = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "tea"}]
    )
    assert ids["input_ids"] == tok.encode("<s>tea</s>", allowed_special="all")
    assert transformers.GenerationConfig.from_pretrained(folder).eos_token_id == tok.piece_to_id("</s>")


def test_a_family_that_puts_its_own_rules_back_is_refused_another_tokenizer(old, index, tmp_path):
    folder = store(build("Qwen2ForCausalLM", 300), old, tmp_path / "old")
    with pytest.raises(tk.InputError, match="like="):
        tk.transplant(folder, tk.train(index, vocab_size=400), tmp_path / "new")
    tok = tk.train(index, vocab_size=400, like=folder)
    auto = transformers.AutoTokenizer.from_pretrained(tk.transplant(folder, tok, tmp_path / "new").folder)
    assert auto(OLD[:5] + NEW[:5]).input_ids == tok.encode_batch(OLD[:5] + NEW[:5]).to_pylist()
