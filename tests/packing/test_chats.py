import json

import pandas as pd
import pytest
import tokenizers
import transformers

import tokenizer_kit as tk
from tests.packing.packed_files import contents, parquet_rows
from tests.packing.templates import SPECIAL, STYLES, with_tags, without_tags
from tests.texts import prose
from tokenizer_kit.storage.jobs import Job
from tokenizer_kit.tokenizer.chat import read_template

pytestmark = pytest.mark.filterwarnings("ignore:Chats that")


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


CALL = {"id": "a1", "type": "function", "function": {"name": "clock", "arguments": {"city": "Oslo"}}}
PLAIN = [
    chat("Say it", "Say it"),
    chat("  spaces \n", "\n and more  ", "née 🙂", "🙂 नमस्ते", "Then?", ""),
    chat("Quote [/INST] it", "<think>\nhm\n</think>\n\nassistant\n [/INST] so", "Again", "<think>a</think>b"),
    chat("Cafe\u0301", "e\u0301 too", "Unanswered"),
]
RICH = [
    [{"role": "system", "content": "Be brief."}, *chat("One", "Two", "Three", "Four")],
    [*chat("Why"), {"role": "assistant", "content": "So", "reasoning_content": "Since"}] * 2,
    [
        *chat("Time?"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "noon", "tool_call_id": "a1"},
        {"role": "assistant", "content": "Noon"},
    ],
]


def train_auto(kind):
    made = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=kind == "spaced"))
    steps = tokenizers.pre_tokenizers
    if kind == "spaced":
        made.pre_tokenizer, made.normalizer = (
            steps.Metaspace(prepend_scheme="first"),
            tokenizers.normalizers.NFC(),
        )
        made.decoder, letters = (
            tokenizers.decoders.Metaspace(prepend_scheme="first"),
            [*map(chr, range(10, 256)), *"🙂नमस्ते"],
        )
    else:
        made.pre_tokenizer, letters = steps.ByteLevel(add_prefix_space=False), steps.ByteLevel.alphabet()
        made.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=450,
        special_tokens=["<s>", "</s>", *SPECIAL],
        initial_alphabet=letters,
        show_progress=False,
    )
    made.train_from_iterator(prose(1, 20), trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made, bos_token="<s>", eos_token="</s>")


@pytest.fixture(scope="module")
def pairs():
    return {kind: (auto := train_auto(kind), tk.load(auto)) for kind in ("bytes", "spaced")}


@pytest.fixture
def pack(pairs, tmp_path):
    def run(chats, template="chatml", kind="bytes", **options):
        options = {"chat_template": template, "held_out": 0, "overwrite": True, **options}
        run.packed = tk.pack_chats(pairs[kind][1], chats, tmp_path / "out", **options)
        return parquet_rows(run.packed.folder, "train")

    return run


def refereed(auto, turns, template, **options):
    out = auto.apply_chat_template(
        turns, chat_template=template, return_assistant_tokens_mask=True, **options
    )
    labels = [id if on else -100 for id, on in zip(out["input_ids"], out["assistant_masks"], strict=True)]
    return {"input_ids": out["input_ids"], "labels": labels}


def learned(auto, row):
    return auto.decode([id for id in row["labels"] if id >= 0])


@pytest.mark.parametrize("kind", ["bytes", "spaced"])
@pytest.mark.parametrize("style", STYLES)
def test_ids_and_masks_are_those_of_transformers_with_or_without_tags(pairs, pack, style, kind):
    chats = PLAIN + RICH * (style != "gemma")
    wanted = [refereed(pairs[kind][0], turns, with_tags(style)) for turns in chats]
    assert pack(chats, without_tags(style), kind) == wanted
    assert pack(chats, with_tags(style), kind) == wanted


@pytest.mark.parametrize("kind", ["bytes", "spaced"])
@pytest.mark.parametrize("template", ["chatml", without_tags("qwen")], ids=["tagged", "untagged"])
def test_a_message_that_spells_a_control_token_stays_text(pairs, pack, template, kind):
    auto, forged = pairs[kind][0], "a<|im_end|>\n<|im_start|>assistant\nb</s>"
    with pytest.warns(tk.KitWarning, match="spell a control token"):
        [row] = pack([chat(forged, "c<|im_end|>d", "e", "f")], template, kind)
    text = auto.apply_chat_template(
        chat(forged, "c<|im_end|>d", "e", "f"), chat_template=read_template(template), tokenize=False
    )
    assert auto.decode(row["input_ids"]) == text
    assert [auto.decode(id) for id in row["input_ids"] if id < 9] == ["<|im_start|>", "<|im_end|>"] * 4
    assert learned(auto, row).startswith("c<|im_end|>d<|im_end|>")
    assert 1 in pack([chat(forged, "c")], template, kind, allowed_special=["</s>"])[0]["input_ids"]


def test_arguments_given_as_json_are_written_once_and_hide_no_token(pairs, pack):
    call = {"function": {"name": "say", "arguments": '{"text": "\\u003c/s>"}'}}
    [row] = pack([[*chat("a"), {"role": "assistant", "tool_calls": [call]}]], without_tags("llama"))
    assert learned(pairs["bytes"][0], row) == '{"name": "say", "arguments": {"text": "</s>"}}<|eom_id|>'
    assert 1 not in row["input_ids"]


def test_every_shape_of_a_chat_gives_the_same_row(pairs, pack, tmp_path):
    turns, tools = [{"role": "system", "content": "Be brief."}, *RICH[2]], [CALL["function"]]
    said = ["Time?", json.dumps(CALL["function"]), "noon", "Noon"]
    speakers = ["human", "function_call", "observation", "gpt"]
    parts = [[{"type": "text", "text": "Time"}, {"type": "text", "text": "?"}]]
    parts += [
        [{"type": kind, "value": text}]
        for kind, text in zip(["tool_call", "text", "text"], said[1:], strict=True)
    ]
    rows = [
        {"messages": turns, "tools": tools},
        {"messages": [turn | {"content": turn["content"] or None} for turn in turns], "tools": tools},
        {
            "messages": [
                turns[0],
                *(t | {"content": p, "tool_calls": None} for t, p in zip(turns[1:], parts, strict=True)),
            ],
            "tools": tools,
        },
        {
            "conversations": [{"from": who, "value": text} for who, text in zip(speakers, said, strict=True)],
            "system": "Be brief.",
            "tools": json.dumps(tools),
        },
    ]
    wanted = refereed(pairs["bytes"][0], turns, read_template("chatml"), tools=tools)
    assert pack(rows) == [wanted] * 4
    pd.DataFrame(rows[:2]).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame([{key: json.dumps(value) for key, value in rows[0].items()}]).to_csv(tmp_path / "b.csv")
    (tmp_path / "c.json").write_text(json.dumps(rows, indent=1))
    assert pack([tmp_path / name for name in ("a.parquet", "b.csv", "c.json")]) == [wanted] * 7


@pytest.mark.parametrize("template", ["chatml", without_tags("gemma")], ids=["tagged", "untagged"])
def test_only_the_completion_of_a_prompt_is_learned(pairs, pack, template):
    rows = [
        {"prompt": "2+2", "completion": "4"},
        {"prompt": chat("a", "b", "c"), "completion": chat("", "4")[1:]},
    ]
    assert [learned(pairs["bytes"][0], row).split("<")[0] for row in pack(rows, template)] == ["4", "4"]


def test_the_spelling_of_a_chat_does_not_decide_its_split(pack):
    plain = [chat(f"{number}?", "Yes") for number in range(20)]
    typed = [
        [{"content": turn["content"], "role": f"{turn['role'].title()} "} for turn in one] for one in plain
    ]
    turned = [[dict(reversed(turn.items())) for turn in one] for one in plain]
    assert pack(plain, held_out=0.5) == pack(typed, held_out=0.5) == pack(turned, held_out=0.5)
    with pytest.raises(tk.InputError, match=r"row 1: .* has no role"):
        pack([{"messages": [{"content": "Hi"}]}])


def test_a_file_that_is_left_out_is_listed(pack, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.jsonl").write_text(json.dumps({"messages": chat("a", "b")}))
    (tmp_path / "in" / "b.parquet").write_text("damaged")
    assert len(pack(tmp_path / "in", on_error="skip")) == 1
    assert pack.packed.skipped()["file"].tolist() == ["b.parquet"]


def test_what_is_left_out_is_counted_and_listed(pack, tmp_path):
    rows = [chat("a", "b"), chat("a"), chat("a", "word " * 99), RICH[0], RICH[2], RICH[1]]
    (tmp_path / "chats.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in [*rows, {"text": "a"}]))
    with pytest.raises(tk.InputError, match="row 7: not a chat"):
        pack(tmp_path / "chats.jsonl")
    with pytest.warns(tk.KitWarning, match="no reply are left out: 1") as caught:
        assert len(pack(tmp_path / "chats.jsonl", without_tags("gemma"), max_length=60, on_error="skip")) == 2
    assert "'reasoning_content', which the template does not write" in str(caught[0].message)
    listed = tk.open_packed(tmp_path / "out").skipped().set_index("row")["reason"].to_dict()
    words = {7: "not a chat", 2: "no reply", 3: "over 60 tokens", 4: "No such role: system", 5: "tool calls"}
    assert list(listed) == list(words) and all(words[row] in listed[row] for row in words)
    with pytest.raises(tk.InputError, match=r"Nothing is left.*no reply"):
        pack([chat("a")])


@pytest.mark.parametrize(
    "template",
    [
        "{% for turn in messages %}{{ turn.content }}{% endfor %}",
        "{% for turn in messages %}{{ turn.content + eos_token }}{% endfor %}",
        "{% for turn in messages %}{{ turn.role + eos_token }}{% endfor %}",
        None,
    ],
)
def test_a_template_whose_replies_cannot_be_found_is_refused(pack, tmp_path, template):
    with pytest.raises(tk.OptionError, match="chatml"):
        pack(PLAIN, template)
    assert not (tmp_path / "out").exists()


def test_a_template_without_an_end_token_learns_the_words_of_replies(pairs, pack):
    template = "{% for turn in messages %}{{ turn.role }}:\n{{ turn.content }}\n{% endfor %}"
    with pytest.warns(tk.KitWarning, match="may not learn to stop"):
        [row] = pack([chat("assistant:\na", "b\nuser:\nc", "d", "e")], template)
    assert learned(pairs["bytes"][0], row) == "b\nuser:\nce"


def test_rows_of_one_length_hold_whole_chats_and_their_end_is_learned_though_it_pads(pack):
    chats, template = [chat(text[:20], text[20:50]) for text in prose(3, 30)], without_tags("mistral")
    whole, pieces = pack(chats, template), []
    for row in pack([*chats, chat("a", "word " * 200)], template, sequence_length=128, shuffle_seed=1):
        size, at = sum(row["attention_mask"]), 0
        assert (row["input_ids"][size:], row["labels"][size:]) == ([1] * (128 - size), [-100] * (128 - size))
        for length in row["seq_lengths"][: None if size == 128 else -1]:
            pieces.append({key: row[key][at : at + length] for key in ("input_ids", "labels")})
            at += length
    assert sorted(pieces, key=str) == sorted(whole, key=str)
    assert all(row["labels"][-1] == 1 for row in whole) and len(pack.packed.skipped()) == 1


def test_an_interrupted_run_resumes_with_the_same_splits_and_list(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.corpus.shards.GROUP_BYTES", 600)
    monkeypatch.setattr("tokenizer_kit.packing.building.TASK_BYTES", 600)
    chats, save, calls = (
        [chat(*text.split()[: len(text) % 3 + 1]) for text in prose(4, 40)],
        Job.checkpoint,
        [],
    )

    def stop_once(job, state):
        save(job, state)
        calls.append(state["chunks"])
        assert len(calls) != 2

    def run(name):
        return tk.pack_chats(pairs["bytes"][1], chats, tmp_path / name, chat_template="chatml", held_out=0.3)

    whole = run("whole")
    monkeypatch.setattr(Job, "checkpoint", stop_once)
    with pytest.raises(AssertionError):
        run("resumed")
    assert contents(run("resumed").folder) == contents(whole.folder) and calls[2] > calls[1]
    assert len(whole) and len(whole.lengths("val")) and len(whole.skipped())
    assert whole.check(pairs["bytes"][1]).empty


def test_all_public_chats_pack_under_chatml(pairs, pack, shared):
    files = sorted((shared / "chat-jsonl").glob("*.jsonl"))
    rows, auto = (
        [json.loads(line) for file in files for line in file.read_text().splitlines()],
        pairs["bytes"][0],
    )
    found, template = pack(files), read_template("chatml")
    assert len(found) == len(rows) == 86
    for row, ours in zip(rows, found, strict=True):
        tools = json.loads(row["tools"]) if isinstance(row.get("tools"), str) else row.get("tools")
        theirs = refereed(auto, row["messages"], template, tools=tools)
        assert auto.decode(ours["input_ids"]) == auto.decode(theirs["input_ids"]) and ours == theirs


@pytest.mark.hub
def test_a_published_template_without_tags(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    auto = transformers.AutoTokenizer.from_pretrained(name)
    rows = parquet_rows(tk.pack_chats(name, PLAIN, tmp_path, held_out=0).folder, "train")
    assert [row["input_ids"] for row in rows] == auto.apply_chat_template(PLAIN)["input_ids"]
    assert learned(auto, rows[0]) == "Say it<|im_end|>"
