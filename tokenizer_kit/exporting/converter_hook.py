"""Runs llama.cpp's converter with the vocabulary that is given on standard input.

It is a script of its own, since the converter brings another release of the `gguf` package.
"""

import json
import sys
from typing import Any


def add_fields(writer: Any, fields: dict[str, Any], size: int = 0) -> None:
    """`size` is the number of a model's embeddings, which can exceed that of the pieces."""
    spare = range(len(fields["token_list"]), size)
    padding: dict[str, Any] = {"token_list": [f"[PAD{id}]" for id in spare]}
    padding |= {"token_types": [5] * len(spare), "token_scores": [0.0] * len(spare)}  # type 5 is unused
    for name, value in fields.items():
        getattr(writer, f"add_{name}")([*value, *padding[name]] if name in padding else value)
    writer.add_bool("tokenizer.ggml.clean_spaces", False)


if __name__ == "__main__":
    sys.path.insert(0, sys.argv.pop(1))
    import convert_hf_to_gguf as converter

    start, given = converter.ModelBase.__init__, json.load(sys.stdin)

    def start_with_vocabulary(model: Any, *arguments: Any, **options: Any) -> None:
        start(model, *arguments, **options)
        model.set_vocab = lambda: add_fields(model.gguf_writer, given, model.hparams.get("vocab_size", 0))

    converter.ModelBase.__init__ = start_with_vocabulary
    converter.main()
