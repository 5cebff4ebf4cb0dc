"""Roles, chat templates and packed chats, against transformers, sentencepiece and gguf."""

import json
import re
import warnings

import gguf
import pytest
import sentencepiece
from transformers import AutoTokenizer

import tokenizer_kit as tk
from tokenizer_kit.tokenizer.chat import read_template, render_chats

START, END = "<|im_start|>", "<|im_end|>"
CHAT = [{"role": "user", "content": "When is the ferry?"}, {"role": "assistant", "content": "At noon."}]
RENDERED = f"{START}user\nWhen is the ferry?{END}\n{START}assistant\nAt noon.{END}\n"
EACH = "{% for m in messages %}BODY{% endfor %}".replace


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    rows = (json.dumps({"text": RENDERED.replace("noon", f"gate {number}")}) for number in range(20))
    (folder / "chats.jsonl").write_text("\n".join(rows))
    return tk.ingest(folder / "chats.jsonl", workdir=folder / "work", held_out=0)


def trained(chats, model_type, **options):
    with warnings.catch_warnings(action="ignore", category=tk.KitWarning):
        return tk.train(tk.build_index(chats), vocab_size=320, model_type=model_type, **options)


@pytest.fixture(scope="module", params=["bpe", "byte_bpe"])
def plain(request, chats):
    return trained(chats, request.param, special_tokens=[START, END, "<|doc|>"])


@pytest.mark.parametrize(
    "roles", [{"eos_token": END}, {"eos_token": END, "pad_token": END, "mask_token": START}]
)
def test_every_file_has_the_roles_and_transformers_gives_our_ids(plain, roles, tmp_path):
    result = tk.export(plain, tmp_path, chat_template="chatml", **roles)
    end, auto = plain.piece_to_id(END), AutoTokenizer.from_pretrained(tmp_path)
    assert roles.items() <= auto.special_tokens_map.items()
    assert auto.bos_token_id == plain.bos_id
    for name in ("", "tokenizer.json", "tokenizer.gguf"):
        assert tk.load(tmp_path / name).eos_id == end
    assert (
        gguf.GGUFReader(tmp_path / "tokenizer.gguf").fields["tokenizer.ggml.eos_token_id"].contents() == end
    )
    if "tokenizer.model" in result.files:
        assert sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).eos_id() == end
    assert auto.apply_chat_template(CHAT, tokenize=False) == RENDERED
    theirs = auto.apply_chat_template(CHAT, return_assistant_tokens_mask=True)
    assert theirs["input_ids"] == tk.load(tmp_path).encode(RENDERED, allowed_special="all")
    learned = [id for id, keep in zip(theirs["input_ids"], theirs["assistant_masks"], strict=True) if keep]
    assert auto.decode(learned) == f"At noon.{END}"
    assert re.search(rf" {plain.piece_to_id('<|doc|>')} +<\|doc\|>\n", (tmp_path / "README.md").read_text())
    assert tk.verify(tmp_path).probes


@pytest.mark.parametrize("model_type", ["bpe", "byte_bpe"])
def test_train_adds_the_token_of_a_role(chats, model_type, tmp_path):
    tok = trained(chats, model_type, special_tokens=[START], eos_token=END, sep_token="<|doc|>")
    assert tok.pieces == trained(chats, model_type, special_tokens=[START, END, "<|doc|>"]).pieces
    for copy in (tok, tk.load(tok.save(tmp_path / "saved")), trained(chats, model_type, eos_token=END)):
        assert copy.pieces[copy.eos_id] == END
    auto = AutoTokenizer.from_pretrained(tk.export(tok, tmp_path / "export").folder)
    assert (auto.eos_token, auto.sep_token) == (END, "<|doc|>")
    assert auto.encode(RENDERED) == tok.encode(RENDERED, allowed_special="all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eos_token": "<|im_edn|>"}, r"Did you mean '<\|im_end\|>'"),
        ({"chat_template": "{% for m in messages %}\n{{ m.content }"}, "broken Jinja at line 2"),
        ({"chat_template": EACH("BODY", "{{ m.content + 1 }}")}, "TypeError"),
        ({"chat_template": EACH("BODY", "{{ m.content + mask_token }}")}, "Pass mask_token"),
        ({"chat_template": EACH("BODY", "{{ m.text }}")}, "prints no message"),
        ({"chat_template": EACH("BODY", "<|{{ m.role }}|>{{ m.content }}")}, r"<\|user\|>.*special_tokens"),
        ({"chat_template": EACH("BODY", "{{ m.content }}<end_of_turn>")}, "<end_of_turn>"),
        ({"chat_template": EACH("BODY", "{% generation %}{% break %}{% endgeneration %}")}, "broken Jinja"),
        ({"chat_template": "missing.jinja"}, "No such file"),
    ],
)
def test_what_cannot_work_is_refused(plain, options, message, tmp_path):
    with pytest.raises(tk.OptionError, match=message):
        tk.export(plain, tmp_path / "export", **options)
    assert not (tmp_path / "export").exists()


def test_a_file_may_decline_a_system_turn_and_write_plain_markers(plain, tmp_path):
    body = (
        "{% if m.role == 'system' %}{{ raise_exception('No system turn') }}{% endif %}\n"
        "[INST]{{ strftime_now('%Y') | tojson(indent=1) }}<think></think>{{ m.content + eos_token }}"
    )
    (tmp_path / "t.jinja").write_text(EACH("BODY", body), encoding="utf-8-sig", newline="\r\n")
    result = tk.export(plain, tmp_path / "export", chat_template=tmp_path / "t.jinja")
    assert "plain text: [INST]" in str(result)
    assert AutoTokenizer.from_pretrained(result.folder).chat_template == EACH("BODY", body)


def test_a_models_own_template_does_not_stop_its_export(plain, tmp_path):
    (tk.export(plain, tmp_path / "model").folder / "chat_template.jinja").write_text("{% broken")
    assert "failed a trial" in str(tk.export(tmp_path / "model", tmp_path / "export"))


def test_pack_parses_markers_only_if_allowed(plain, chats, tmp_path):
    text = next(chats.texts())
    with pytest.warns(tk.KitWarning, match="allowed_special"):
        packed = tk.pack(plain, chats, tmp_path, eos="false")
    assert packed[0].tolist() == plain.encode(text)
    assert "allowed_special" not in packed.manifest["settings"]
    for allowed in ("all", {START, END}):
        packed = tk.pack(plain, chats, tmp_path, allowed_special=allowed, eos="<|doc|>", overwrite=True)
        assert packed[0].tolist() == plain.encode(text + "<|doc|>", allowed_special="all")
    with pytest.raises(tk.OptionError, match="Did you mean"):
        tk.pack(plain, chats, tmp_path, eos="<|dog|>")


CALL = '<tool_call>\n{"name": "clock", "arguments": {"city": "Köln"}}\n</tool_call>'
CLOCK = {"name": "clock", "arguments": {"city": "Köln"}}


@pytest.mark.parametrize(
    ("reply", "written"),
    [
        ({"content": None, "tool_calls": [{"type": "function", "function": CLOCK}]}, CALL),
        ({"content": "So.", "tool_calls": [CLOCK, CLOCK]}, f"So.\n{CALL}\n{CALL}"),
        ({"tool_calls": [{"function": CLOCK | {"arguments": '{"city": "Köln"}'}}]}, CALL),
        ({"content": "So.", "reasoning_content": "Hm"}, "<think>\nHm\n</think>\n\nSo."),
        ({"content": [{"type": "text", "text": "A"}, {"type": "text", "value": "B"}]}, "AB"),
        ({"content": [{"type": "reasoning", "value": "Hm"}]}, "<think>\nHm\n</think>\n\n"),
        ({"content": [{"type": "tool_call", "value": json.dumps(CLOCK, ensure_ascii=False)}]}, CALL),
        (
            {"content": [{"type": "reasoning", "value": "Hm"}, {"type": "tool_call", **CLOCK}]},
            f"<think>\nHm\n</think>\n\n{CALL}",
        ),
        ({"content": None}, ""),
    ],
)
def test_chatml_renders_every_shape_of_a_reply_and_marks_it(reply, written):
    chat = [{"role": "system", "content": "Be brief."}, CHAT[0], {"role": "assistant", **reply}]
    chat.append({"role": "tool", "content": {"hour": 12}})
    (text,), (((start, end),),) = render_chats(
        read_template("chatml"), [chat], [{"name": "clock"}], return_assistant_tokens_mask=True
    )
    assert text[start:end] == written + END
    assert text[:start] == (
        f"{START}system\nBe brief.\n\nYou can call these tools.\n<tools>\n"
        f'{{"name": "clock"}}\n</tools>{END}\n'
        f"{START}user\nWhen is the ferry?{END}\n{START}assistant\n"
    )
    assert text[end:] == f'\n{START}tool\n{{"hour": 12}}{END}\n'


def test_chatml_drops_no_part_in_silence():
    with pytest.raises(Exception, match="the type image"):
        render_chats(read_template("chatml"), [[{"role": "user", "content": [{"type": "image"}]}]])
