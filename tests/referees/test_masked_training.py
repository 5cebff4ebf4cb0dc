"""A tokenizer trained like a BERT teaches a tiny masked model, which `fill-mask` then runs."""

from functools import partial

import pytest

import tokenizer_kit as tk
from tests.texts import corpus_of

PAIRS = [("The sky is blue.", "Yes"), ("Fresh grass is always green.", "No")]


@pytest.mark.referee("torch", "accelerate")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"like": "google-bert/bert-base-uncased"}, marks=pytest.mark.hub),
        {"model_type": "wordpiece"},
    ],
    ids=["like", "wordpiece"],
)
def test_a_masked_model_learns_and_fills_the_mask(options, tmp_path, request):
    import torch
    import transformers as hf

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # more only wait for each other

    index = tk.build_index(corpus_of(tmp_path, {"toy": [" ".join(pair) for pair in PAIRS]}))
    tok = tk.train(index, vocab_size=200, **options)
    tk.export(tok, tmp_path / "tokenizer")
    auto = hf.AutoTokenizer.from_pretrained(tmp_path / "tokenizer")
    cls, sep, mask = map(tok.piece_to_id, ["[CLS]", "[SEP]", "[MASK]"])
    first = [cls, *tok.encode("The"), mask, *tok.encode("is blue."), sep]
    pair = auto("The [MASK] is blue.", "Yes")
    assert pair.input_ids == [*first, *tok.encode("Yes"), sep]
    assert pair.token_type_ids == [0] * len(first) + [1, 1]

    hf.set_seed(42)
    rows = [auto(*texts[:count]) for texts in PAIRS for count in (1, 2)] * 8
    collator = hf.DataCollatorForLanguageModeling(auto, mlm_probability=0.25)
    batch = collator(rows)
    assert not {cls, sep, tok.pad_id} & set(batch["labels"].flatten().tolist())
    assert (batch["input_ids"] == mask).any()

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"initializer_range": 0.2}  # the usual 0.02 is for a wide model, and here learns no positions
    model = hf.BertForMaskedLM(hf.BertConfig(vocab_size=len(auto), pad_token_id=tok.pad_id, **sizes))
    steps = {"max_steps": 250, "learning_rate": 4e-3, "per_device_train_batch_size": 32}
    arguments = hf.TrainingArguments(tmp_path / "run", use_cpu=True, save_strategy="no", **steps)
    trainer = hf.Trainer(model, arguments, collator, rows, processing_class=auto)
    trainer.train()
    trainer.save_model(tmp_path / "model")

    fill = hf.pipeline("fill-mask", str(tmp_path / "model"))
    assert fill.tokenizer("The [MASK] is blue.", "Yes") == pair
    best = [fill(f"{start} [MASK].")[0]["token_str"] for start in ("The sky is", "Fresh grass is always")]
    assert best == ["blue", "green"]
