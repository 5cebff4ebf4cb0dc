"""Transplants a tiny random model of each causal and masked family: `python -m tests.models.families`.

A family is right if the new folder, opened by transformers, gives the old logits for a text, and holds every
tensor without a row for each token bit for bit. Else the kit must have refused it.
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from transformers.models.auto import modeling_auto as auto

import tokenizer_kit as tk
from tests.models.tiny import NEW, OLD, byte_level

NAMES = sorted(
    {*auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values(), *auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES.values()}
)
VOCABULARIES = ("vocab_size", "vocab_size_per_layer_input", "unpadded_vocab_size", "decoder_vocab_size")
MAX_PARAMETERS = 30_000_000
SIZES = {
    32: "hidden_size d_model n_embd embedding_size emb_dim dim word_embed_proj_dim lru_width d_embed "
    "attention_hidden_size input_embedding_size output_embedding_size embed_dim hidden_dim "
    "mamba_d_ssm mamba_d_head entity_vocab_size",
    24: "intermediate_size moe_intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim d_ff n_inner dff "
    "shared_expert_intermediate_size ffn_hidden_size expert_ffn_hidden_size intermediate_size_mlp d_inner "
    "shared_intermediate_size dense_intermediate_size moe_shared_expert_intermediate_size",
    16: "head_dim d_head global_head_dim hidden_size_per_layer_input kv_lora_rank q_lora_rank v_head_dim",
    8: "mamba_d_state state_size mamba_chunk_size chunk_size qk_rope_head_dim qk_nope_head_dim rotary_dim",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts num_hidden_layers n_layer n_layers "
    "num_layers",
    2: "num_attention_heads num_key_value_heads n_head n_heads num_heads decoder_attention_heads depth "
    "encoder_attention_heads decoder_layers encoder_layers num_experts_per_tok moe_topk moe_k moe_top_k "
    "mamba_n_heads kv_n_heads",
    1: "n_group n_groups topk_group",
    0: "num_kv_shared_layers bos_token_id",
}
SMALL = {key: size for size, keys in SIZES.items() for key in keys.split()}
SMALL |= {"pad_token_id": 1, "eos_token_id": 2, "mask_token_id": 3}


def shrink(config, pieces, keep_depth):
    """Small values for the settings that this family has. Those that follow from others are left out."""
    small = {}
    for key, value in config.items():
        deep = "layers" in str(key) or key == "n_layer"
        if isinstance(value, dict):
            small[key] = shrink(value, pieces, keep_depth)
        elif key in VOCABULARIES and value:
            small[key] = pieces
        elif key in SMALL and not isinstance(value, list) and not (deep and keep_depth):
            small[key] = SMALL[key]
        elif key not in ("layer_types", "mlp_layer_types", "qk_head_dim", "per_layer_config") or keep_depth:
            small[key] = value
    return small


def build(name, pieces):
    """The family's model with small sizes, or None if it does not run with them."""
    kind = getattr(transformers, name)
    for keep_depth, more in product((False, True), ({}, {"head_dim": 8}, {"head_dim": 32})):
        try:
            small = shrink(kind.config_class().to_dict(), pieces, keep_depth)
            config = kind.config_class.from_dict(small | more)
            with torch.device("meta"):
                assert kind(config).num_parameters() < MAX_PARAMETERS
            torch.manual_seed(0)
            model = kind(config).eval()
            assert logits_of(model, range(4, 20)).isfinite().all()
            return model
        except Exception:
            continue
    return None


@torch.no_grad()
def logits_of(model, ids):
    torch.manual_seed(0)
    return model(input_ids=torch.tensor([ids]), use_cache=False).logits[0]


def judge(name, folder):
    """ "right", "refused" or "not built", for a tokenizer that moves most ids and for one that adds some."""
    old = byte_level(OLD, 300)
    if (model := build(name, len(old))) is None:
        return ["not built"]
    model.save_pretrained(folder / "old")
    old.save_pretrained(folder / "old")
    before, stored = type(model).from_pretrained(folder / "old"), load_file(folder / "old/model.safetensors")
    mixed, longer, verdicts = byte_level(NEW + OLD[:20], 341), byte_level(OLD, 330), []
    for place, new in enumerate([mixed, longer]):
        try:
            result = tk.transplant(folder / "old", new, folder / str(place))
        except tk.InputError as error:
            verdicts.append(f"refused: {error}")
            continue
        after = type(model).from_pretrained(result.folder)
        pieces = sorted(set(old.vocab) & set(new.vocab) - set(old.all_special_tokens))
        theirs, ours = ([each.vocab[piece] for piece in pieces] for each in (old, new))
        wanted, got = logits_of(before, theirs[:40])[:, theirs], logits_of(after, ours[:40])[:, ours]
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5)
        assert logits_of(after, range(len(new) - 16, len(new))).isfinite().all()
        written = load_file(result.folder / "model.safetensors")
        assert set(written) == set(stored)
        for key, tensor in stored.items():
            assert tensor.dtype == written[key].dtype
            assert tensor.equal(written[key]) or max(tensor.shape) >= len(old), key
        verdicts.append("right")
    return verdicts


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    counts = defaultdict(int)
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                verdicts = judge(name, Path(scratch))
            except Exception as error:
                verdicts = [f"WRONG: {error!r:.300}"]
        counts[" and ".join(sorted({verdict.partition(":")[0] for verdict in verdicts}))] += 1
        print(name, *verdicts, sep="\t", flush=True)
    print(dict(counts))
