"""Tiny models, and trainers that teach them a few lines in a second or two."""


def tiny_llama(auto, spare=0):
    import transformers

    transformers.set_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {f"{role}_token_id": getattr(auto, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    config = transformers.LlamaConfig(
        vocab_size=len(auto) + spare, max_position_embeddings=256, **sizes, **ids
    )
    return transformers.LlamaForCausalLM(config)


def settings(folder, steps=60):
    quiet = {"report_to": "none", "save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    speed = {"max_steps": steps, "learning_rate": 1e-2, "per_device_train_batch_size": 4}
    return {"output_dir": str(folder), "use_cpu": True, "bf16": False, **quiet, **speed}


def sft_trainer(auto, rows, folder, model=None, **options):
    import trl

    config = trl.SFTConfig(**settings(folder), gradient_checkpointing=False, **options)
    return trl.SFTTrainer(model or tiny_llama(auto), config, train_dataset=rows, processing_class=auto)
