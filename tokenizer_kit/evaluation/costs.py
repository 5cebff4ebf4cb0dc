"""What a vocabulary's size costs a dense transformer. docs/training.md says what the estimate leaves out."""

from typing import Any

from .statistics import ratio


def size_costs(pieces: Any, tokens: Any, size: Any, width: int, depth: int) -> dict[str, Any]:
    """One embedding matrix, and a forward pass for each of the `size` bytes that make `tokens`."""
    # Each weight costs a multiply and an add.
    per_token = 2.0 * width * (_layers(width, depth) + pieces)
    return {"embedding_parameters": pieces * width, "flops_per_byte": ratio(per_token * tokens, size)}


def even_width(pieces: tuple[float, float], tokens: tuple[float, float], depth: int) -> float:
    """The width at which two tokenizers need the same compute. Above it, the fewer tokens are cheaper."""
    return (pieces[0] * tokens[0] - pieces[1] * tokens[1]) / (_layers(1, depth) * (tokens[1] - tokens[0]))


def _layers(width: int, depth: int) -> float:
    """The layers' weights, over the width. A layer has 4 width² in attention and 8 in its MLP."""
    return 12.0 * depth * width
