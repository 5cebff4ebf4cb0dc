"""Small Hugging Face tokenizers of each family."""

import json

from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from tests.texts import prose
from tokenizer_kit.tokenizer.formats.sentencepiece import model_file
from tokenizer_kit.tokenizer.vocabulary import Vocabulary

TEXTS = [*prose(1, documents=20), "price <s>12</s> <eos> <0x41> [SEP] Oslo café"]


def byte_level():
    made = Tokenizer(models.BPE())
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    made.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "show_progress": False}
    special = ["<s>", "<pad>", "</s>"]
    made.train_from_iterator(TEXTS, trainers.BpeTrainer(vocab_size=400, special_tokens=special, **options))
    return made


def wordpiece():
    letters = sorted(set("".join(TEXTS)) - set(" \n\t"))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{c}" for c in letters), "Os", "##lo"]
    made = Tokenizer(models.WordPiece({piece: id for id, piece in enumerate(pieces)}, unk_token="[UNK]"))
    made.add_special_tokens(pieces[:4])
    made.normalizer = normalizers.BertNormalizer(lowercase=False)
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    made.decoder = decoders.WordPiece()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return made


def unigram():
    """Metaspace and byte fallback, with the special tokens among the model's own pieces."""
    fixed = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    learned = [*sorted(set("".join(TEXTS).replace(" ", "▁"))), "▁Oslo"]
    made = Tokenizer(models.Unigram([(p, 0.0) for p in fixed] + [(p, -5.0) for p in learned], 0, True))
    made.add_special_tokens(fixed[:3])
    made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    made.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return made


def merging_bpe():
    """Llama's layout, with merges that lead to `<s>`."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "<", "s", ">", "<s"]
    vocab = {piece: id for id, piece in enumerate(pieces)}
    made = Tokenizer(models.BPE(vocab, [("<", "s"), ("<s", ">")], unk_token="<unk>", byte_fallback=True))
    made.add_special_tokens(pieces[:3])
    made.normalizer = normalizers.Replace(" ", "▁")
    made.decoder = unigram().decoder
    return made


def written(made, folder, **config):
    made.save(str(folder / "tokenizer.json"))
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder / "tokenizer.json"


def empty_model(rule):
    """A BPE `ModelProto` with the rule's normalization and no pieces."""
    model = ModelProto.FromString(model_file(Vocabulary("bpe", normalizer=rule.normalizer())))
    model.ClearField("trainer_spec")
    model.trainer_spec.model_type = model.trainer_spec.BPE
    return model
