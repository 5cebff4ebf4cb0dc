"""Tiny random models and their tokenizers."""

import tokenizers
import torch
import transformers

from tests.texts import prose

OLD, NEW = prose(1), prose(2, letters="αβγδεζηθικ", words=60)
CHAT = "{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}"
SPECIALS = ["<s>", "<pad>", "</s>", "<mask>"]
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL |= {"max_position_embeddings": 64}
SEQ2SEQ = {"d_model": 16, "decoder_start_token_id": 2}
BART = {
    f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")
}
FAMILIES = {
    "tied": ("LlamaForCausalLM", SMALL | {"tie_word_embeddings": True}),
    "untied": ("LlamaForCausalLM", SMALL | {"tie_word_embeddings": False}),
    "bias": ("PhiForCausalLM", SMALL),
    "masked": ("RobertaForMaskedLM", SMALL),
    "classifier": ("BertForSequenceClassification", SMALL),
    "t5": ("T5ForConditionalGeneration", SEQ2SEQ | {"d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}),
    "bart": ("BartForConditionalGeneration", SEQ2SEQ | BART),
}


def byte_level(texts, size, specials=SPECIALS):
    own = tokenizers.ByteLevelBPETokenizer()
    own.train_from_iterator(texts, size, special_tokens=specials, show_progress=False)
    roles = dict(zip(["bos_token", "pad_token", "eos_token", "mask_token"], SPECIALS, strict=True))
    roles = {role: token for role, token in roles.items() if token in specials}
    whole = tokenizers.Tokenizer.from_str(own.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=whole, chat_template=CHAT, **roles)


def saved(folder, tokenizer, family="tied", dtype=torch.float32, **options):
    name, sizes = FAMILIES[family]
    kind, ids = getattr(transformers, name), {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(0)
    model = kind(kind.config_class(**{"vocab_size": len(tokenizer)} | ids | sizes | options)).to(dtype).eval()
    for key, tensor in model.state_dict().items():
        if key.endswith("bias"):
            tensor.normal_(std=0.1)
    model.save_pretrained(folder, max_shard_size="10KB")
    tokenizer.save_pretrained(folder)
    return model


def reopened(model, folder, **options):
    found, report = type(model).from_pretrained(folder, output_loading_info=True, **options)
    assert not any(report.values())
    return found
