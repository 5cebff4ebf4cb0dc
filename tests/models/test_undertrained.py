"""Rows that were never trained are found, whether or not the head is tied."""

import pytest

import tokenizer_kit as tk

torch = pytest.importorskip("torch")
tiny = pytest.importorskip("tests.models.tiny")


@pytest.mark.parametrize("family", ["tied", "untied", "masked"])
def test_planted_rows_and_chat_markers_are_found(tmp_path, family):
    live = tiny.byte_level(tiny.OLD, 500, [*tiny.SPECIALS, "<|im_start|>"])
    model, tok = tiny.saved(tmp_path, live, family, hidden_size=64), tk.load(live)
    never = [id for id, data in enumerate(tok.all_piece_bytes) if data in (b"\xc0", b"\xc1", b"\xff")]
    never += [id for id, data in enumerate(tok.all_piece_bytes) if len(data) == 1 and 0xF5 <= data[0] < 0xFF]
    planted, decayed = [*never, 4, 300, 400], [450] * (family == "untied")
    with torch.no_grad():
        head = model.get_output_embeddings().weight
        head[planted] = head[300] + 0.1 * head[planted]
        model.get_input_embeddings().weight[decayed] *= 0.05
    model.save_pretrained(tmp_path, max_shard_size="10KB")
    health = tk.vocabulary_health(tmp_path, model=tmp_path)
    ids = health.set_index("finding")["ids"]
    assert set(ids["under-trained"]) - {tok.pad_id} == {*planted, *decayed}
    assert ids["untrained chat marker"] == [4]
    assert "unused" not in ids and health["pieces"].tolist() == list(map(len, ids))
    assert sum(tk.plot.row_distances(health).patches[0].get_data().values) == tok.vocab_size
    if family == "masked":
        with pytest.raises(tk.OptionError, match="causal"):
            tk.vocabulary_health(tok, model=tmp_path, confirm=3)


@pytest.mark.hub
def test_the_published_glitch_tokens_of_gpt2_are_found_and_confirmed():
    tok = tk.load(name := "openai-community/gpt2")
    ids = tk.vocabulary_health(tok, model=name, confirm=4).set_index("finding")["ids"]
    published = [" SolidGoldMagikarp", " TheNitromeFan", " RandomRedditor", "StreamerBot", " externalToEVA"]
    assert {tok.encode(text)[0] for text in published} <= set(ids["under-trained"])
    assert len(ids["under-trained"]) < 1000
    assert len(ids["confirmed by prompt"]) == 4
