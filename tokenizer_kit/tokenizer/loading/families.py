"""The tokenizer classes of transformers 5: which one a folder gets, and what it does with a vocabulary.

Such a class takes only pieces and merges from `tokenizer.json`. It builds the steps around them anew, from
its own code and `tokenizer_config.json`, so the file alone does not tell the ids.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any

from ...errors import InputError
from ..formats.json_steps import around, metaspace, parsed, replacing, splitting, step, steps_of
from ..vocabulary import Json

_QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN_WITH_MARKS = _QWEN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_CLIP = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
_END = "<|endoftext|>"


@dataclass(frozen=True)
class Steps:
    """`model` holds the model's type and the fields that the class sets.

    `single` and `pair` list tokens around "$A" and "$B", with ":1" or ":2" after those of another type.
    Without them the file's own template stays. `extra` are special tokens that the class adds.
    """

    model: Json
    normalizers: list[Json]
    splitters: list[Json]
    single: list[str] | None = None
    pair: list[str] | None = None
    extra: list[str] = field(default_factory=list)


def _bpe(**fields: Any) -> Json:
    off = dict.fromkeys(["byte_fallback", "ignore_merges"], False)
    return step("BPE", continuing_subword_prefix=None, end_of_word_suffix=None) | off | fields


def _unigram(**fields: Any) -> Json:
    return step("Unigram", byte_fallback=False, **fields)


def _bytes(config: Json, regex: bool = True) -> Json:
    space = bool(config.get("add_prefix_space"))
    return step("ByteLevel", add_prefix_space=space, trim_offsets=True, use_regex=regex)


def _spaced(config: Json, scheme: str = "always", otherwise: str = "never") -> str:
    return otherwise if config.get("add_prefix_space") is False else scheme


def _two_types(start: str, end: str) -> tuple[list[str], list[str]]:
    return [start, "$A", end], [start, "$A", end, "$B:1", f"{end}:1"]


def _two_ends(start: str, end: str) -> tuple[list[str], list[str]]:
    return [start, "$A", end], [start, "$A", end, end, "$B", end]


def _one_frame(before: list[str], after: list[str]) -> tuple[list[str], list[str]]:
    return [*before, "$A", *after], [*before, "$A", "$B", *after]


_WORDS = step("WhitespaceSplit")
_STRIP = step("Strip", strip_left=False, strip_right=True)

# Each takes the configuration, with every role as text, and the file's SentencePiece normalizer if any.


def _bert(config: Json, charsmap: list[Json], template: Callable[..., Any] = _two_types) -> Steps:
    model = step(
        "WordPiece",
        unk_token=config["unk_token"],
        continuing_subword_prefix="##",
        max_input_chars_per_word=100,
    )
    normalizer = step(
        "BertNormalizer",
        clean_text=True,
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config.get("do_lower_case", True),
    )
    marks = template(config["cls_token"], config["sep_token"])
    return Steps(model, [normalizer], [step("BertPreTokenizer")], *marks)


def _gpt2(config: Json, charsmap: list[Json]) -> Steps:
    return Steps(_bpe(), [], [_bytes(config)])


def _roberta(config: Json, charsmap: list[Json]) -> Steps:
    return Steps(_bpe(), [], [_bytes(config)], *_two_ends(config["cls_token"], config["sep_token"]))


def _neox(config: Json, charsmap: list[Json]) -> Steps:
    return Steps(_bpe(), [step("NFC")], [_bytes(config)], *around([], []))


def _qwen(config: Json, charsmap: list[Json], pattern: str = _QWEN) -> Steps:
    return Steps(_bpe(), [step("NFC")], [splitting(pattern, "Isolated"), _bytes(config, regex=False)])


def _cohere(config: Json, charsmap: list[Json]) -> Steps:
    return Steps(_bpe(), [step("NFC")], [step("Digits", individual_digits=True), _bytes(config)])


def _clip(config: Json, charsmap: list[Json]) -> Steps:
    return Steps(
        _bpe(end_of_word_suffix="</w>", unk_token=config["unk_token"]),
        [step("NFC"), replacing(r"\s+", " "), step("Lowercase")],
        [splitting(_CLIP, "Removed", invert=True), _bytes({})],
        *_two_ends(config["bos_token"], config["eos_token"]),
    )


def _whisper(config: Json, charsmap: list[Json]) -> Steps:
    language = str(config.get("language") or "").lower()
    if len(language) > 3 and language != "english":
        raise InputError(f"the kit knows a language by its code, such as 'de', and not as {language!r:.40}")
    names = ["startoftranscript", language.replace("english", "en"), config.get("task")]
    names += [] if config.get("predict_timestamps") else ["notimestamps"]
    marks = _one_frame([f"<|{name}|>" for name in names if name], [config["eos_token"]])
    return Steps(_bpe(), [], [_bytes(config)], *marks)


def _llama(config: Json, charsmap: list[Json]) -> Steps:
    scheme = _spaced(config, "always" if config.get("legacy") else "first")
    return Steps(_bpe(byte_fallback=True), [], [metaspace(scheme, split=False)])


def _code_llama(config: Json, charsmap: list[Json]) -> Steps:
    splitters = [metaspace(_spaced(config, "first"), split=False)]
    parts = {"prefix": "\u2581<PRE>", "middle": "\u2581<MID>", "suffix": "\u2581<SUF>", "eot": "\u2581<EOT>"}
    extra = [config.get(f"{name}_token", token) for name, token in (parts | {"fill": "<FILL_ME>"}).items()]
    marks = around([config["bos_token"]], [])
    return Steps(_bpe(byte_fallback=True), [], splitters, *marks, list(filter(None, extra)))


def _gemma(config: Json, charsmap: list[Json]) -> Steps:
    return Steps(_bpe(byte_fallback=True), [replacing(" ", "\u2581", "String")], [])


def _t5(config: Json, charsmap: list[Json]) -> Steps:
    end = config["eos_token"]
    listed = config.get("extra_special_tokens") or config.get("additional_special_tokens")
    extra = [] if "<extra_id_" in str(listed) else sentinels(config)
    splitters = [_WORDS, metaspace("always")]
    return Steps(_unigram(unk_id=2), charsmap, splitters, ["$A", end], ["$A", end, "$B", end], extra)


def sentinels(config: Json) -> list[str]:
    """The tokens that T5 puts in place of hidden spans."""
    if not 0 <= (count := config.get("extra_ids", 100)) <= 1_000_000:
        raise InputError(f"extra_ids is {count}")
    return [f"<extra_id_{number}>" for number in range(count)]


def _xlm_roberta(config: Json, charsmap: list[Json], model: Json | None = None) -> Steps:
    marks = _two_ends(config["bos_token"], config["eos_token"])
    return Steps(model or _unigram(unk_id=3), charsmap, [_WORDS, metaspace(_spaced(config))], *marks)


def _albert(config: Json, charsmap: list[Json]) -> Steps:
    normalizers = [replacing("``", '"', "String"), replacing("''", '"', "String")]
    normalizers += [] if config.get("keep_accents") else [step("NFKD"), step("StripAccents")]
    normalizers += [step("Lowercase")] if config.get("do_lower_case", True) else []
    marks = _two_types(config["cls_token"], config["sep_token"])
    return Steps(_unigram(unk_id=1), normalizers + charsmap, [_WORDS, metaspace(_spaced(config))], *marks)


def _deberta_v2(config: Json, charsmap: list[Json]) -> Steps:
    normalizers = [step("Lowercase")] if config.get("do_lower_case") else []
    if charsmap:
        normalizers += [*charsmap, _STRIP, replacing(" {2,}", " ")]
    else:
        normalizers += [replacing(r"\s{2,}|[\n\r\t]", " "), step("NFC"), _STRIP]
    splitters = [step("Punctuation", behavior="Isolated")] if config.get("split_by_punct") else []
    splitters.append(metaspace(_spaced(config, otherwise="first")))
    return Steps(_unigram(), normalizers, splitters, *_two_types(config["cls_token"], config["sep_token"]))


def _nllb(config: Json, charsmap: list[Json]) -> Steps:
    language, end = config.get("src_lang") or "eng_Latn", config["eos_token"]
    marks = (
        _one_frame([], [end, language]) if config.get("legacy_behaviour") else _one_frame([language], [end])
    )
    normalizers = [*charsmap, replacing(" {2,}", " ")] if charsmap else []
    return Steps(
        _bpe(unk_token=config["unk_token"], fuse_unk=True), normalizers, [metaspace("always")], *marks
    )


def _mbart(config: Json, charsmap: list[Json]) -> Steps:
    marks = _one_frame([], [config["eos_token"], config.get("src_lang") or "en_XX"])
    normalizers = [*charsmap, _STRIP, replacing(" {2,}", "\u2581")]
    return Steps(_unigram(unk_id=3), normalizers, [_WORDS, metaspace("always")], *marks)


def _mbart50(config: Json, charsmap: list[Json]) -> Steps:
    marks = _one_frame([config.get("src_lang") or "en_XX"], [config["eos_token"]])
    return Steps(
        _unigram(unk_id=3), [*charsmap, _STRIP, replacing(" {2,}", " ")], [metaspace("always")], *marks
    )


def _xlnet(config: Json, charsmap: list[Json]) -> Steps:
    normalizers = _albert(
        config | {"keep_accents": False, "do_lower_case": config.get("do_lower_case")}, charsmap
    )
    sep, last = config["sep_token"], f"{config['cls_token']}:2"
    marks = ["$A", sep, last], ["$A", sep, "$B:1", f"{sep}:1", last]
    extra = [] if config.get("extra_special_tokens") else ["<eop>", "<eod>"]
    model = _unigram(unk_id=config.get("unk_id", 0))
    return Steps(model, normalizers.normalizers, [_WORDS, metaspace("always")], *marks, extra)


def _big_bird(config: Json, charsmap: list[Json]) -> Steps:
    normalizers = [replacing(r" +\z", ""), replacing(" {2,}", "\u2581")]
    marks = _two_types(config["cls_token"], config["sep_token"])
    return Steps(_unigram(), normalizers, [metaspace(_spaced(config))], *marks)


def _pegasus(config: Json, charsmap: list[Json]) -> Steps:
    normalizers = [*(charsmap or [replacing(r"\n", " ")]), replacing(" {2,}", " ")]
    extra = [config.get("mask_token_sent", "<mask_1>")]
    extra += [f"<unk_{number}>" for number in range(2, min(config.get("offset", 103), 1_000_000))]
    extra = [] if config.get("extra_special_tokens") else list(filter(None, extra))
    marks = _one_frame([], [config["eos_token"]])
    return Steps(_unigram(), normalizers, [metaspace("always")], *marks, extra)


def _funnel(config: Json, charsmap: list[Json]) -> Steps:
    steps = _bert(config | {"cls_token": f"{config['cls_token']}:2"}, charsmap)
    steps.normalizers[0]["clean_text"] = config.get("clean_text", True)
    return steps


_BERT = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_DEBERTA = _BERT | {"bos": "[CLS]", "eos": "[SEP]"}
_LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_FAIRSEQ = _LLAMA | {"sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"}
_XLNET = _FAIRSEQ | {"sep": "<sep>", "cls": "<cls>"}
_GPT2 = dict.fromkeys(["bos", "eos", "unk"], _END)
_QWEN_ROLES = dict.fromkeys(["eos", "unk", "pad"], _END)
_COHERE = {role: f"<{role.upper()}>" for role in ("unk", "pad", "cls", "sep")} | {
    "bos": "<BOS_TOKEN>",
    "eos": "<|END_OF_TURN_TOKEN|>",
    "mask": "<MASK_TOKEN>",
}

# A class's steps, and the roles that it has unless the folder names others.
FAMILIES: dict[str, tuple[Callable[[Json, list[Json]], Steps], dict[str, str]]] = {
    "Albert": (_albert, _DEBERTA | {"unk": "<unk>", "pad": "<pad>"}),
    "Bert": (_bert, _BERT),
    "BigBird": (_big_bird, _BERT | _LLAMA | {"pad": "<pad>"}),
    "Camembert": (lambda config, charsmap: _xlm_roberta(config, charsmap, _unigram()), _FAIRSEQ),
    "CLIP": (_clip, _GPT2 | {"bos": "<|startoftext|>", "pad": _END}),
    "CodeLlama": (_code_llama, _LLAMA),
    "Cohere": (_cohere, _COHERE),
    "Deberta": (_roberta, _DEBERTA),
    "DebertaV2": (_deberta_v2, _DEBERTA),
    "Funnel": (_funnel, _XLNET),
    "Gemma": (_gemma, {role: f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")}),
    "GPT2": (_gpt2, _GPT2),
    "GPTNeoX": (_neox, _GPT2 | {"pad": "<|padding|>"}),
    "LayoutLMv3": (
        lambda config, charsmap: _roberta({"add_prefix_space": True} | config, charsmap),
        _FAIRSEQ,
    ),
    "Llama": (_llama, _LLAMA),
    "MBart": (_mbart, _FAIRSEQ),
    "MBart50": (_mbart50, {role: token for role, token in _FAIRSEQ.items() if role != "bos"}),
    "MPNet": (lambda config, charsmap: _bert(config, charsmap, _two_ends), _FAIRSEQ | {"unk": "[UNK]"}),
    "Nllb": (_nllb, _FAIRSEQ),
    "Pegasus": (_pegasus, {"eos": "</s>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask_2>"}),
    "Qwen2": (_qwen, _QWEN_ROLES),
    "Qwen3_5": (lambda config, charsmap: _qwen(config, charsmap, _QWEN_WITH_MARKS), _QWEN_ROLES),
    "Roberta": (_roberta, _FAIRSEQ),
    "T5": (_t5, {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}),
    "Whisper": (_whisper, _GPT2),
    "XLMRoberta": (_xlm_roberta, _FAIRSEQ),
    "XLNet": (_xlnet, _XLNET),
}


def _names(family: str, others: Iterable[str]) -> dict[str, Any]:
    return dict.fromkeys(others, FAMILIES[family])


FAMILIES |= _names("Bert", ["ConvBert", "DistilBert", "Electra", "Lxmert", "MobileBert", "SqueezeBert"])
FAMILIES |= _names("Bert", ["DPRContextEncoder", "DPRQuestionEncoder"])
FAMILIES |= _names("GPT2", ["CodeGen"])
FAMILIES |= _names("Roberta", ["Bart", "LED", "Longformer", "Mvp"])
# In these classes a mask token that is given as text takes the space before it.
MASK_TAKES_SPACE = ("BigBird", "Camembert", "MBart", "MBart50", "MPNet", "Nllb", "XLNet")

_PARTS = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers"}


def class_steps(family: str, config: Json, spec: Json) -> Steps:
    charsmap = [dict(part) for part in steps_of(spec.get("normalizer")) if part["type"] == "Precompiled"]
    return FAMILIES[family][0](config, charsmap[:1])


def with_steps(spec: Json, steps: Steps) -> Json:
    """`spec` with the class's model, normalizer and splitter. A part that does the same stays."""
    model, spec = spec["model"], dict(spec)
    implied = "BPE" if "merges" in model else "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
    if (found := model.get("type", implied)) != steps.model["type"]:
        raise InputError(f"its class takes a {steps.model['type']} vocabulary, and this one is {found}")
    fields = {name: value for name, value in steps.model.items() if name != "type"}
    if any((model.get(name) or None) != (value or None) for name, value in fields.items()):
        spec["model"] = model | steps.model
    for (part, inner), wanted in zip(_PARTS.items(), (steps.normalizers, steps.splitters), strict=True):
        new = step("Sequence", **{inner: wanted}) if len(wanted) > 1 else next(iter(wanted), None)
        if _effect(part, spec.get(part)) != _effect(part, new):
            spec |= {part: new, "decoder": _decoder(steps)}
    return spec


def _decoder(steps: Steps) -> Json:
    last = steps.splitters[-1] if steps.splitters else {}
    if steps.model["type"] == "WordPiece":
        return step("WordPiece", prefix="##", cleanup=True)
    if not steps.model.get("byte_fallback"):
        return last
    decoders = [replacing("\u2581", " ", "String"), step("ByteFallback"), step("Fuse")]
    if last.get("prepend_scheme", "never") != "never":
        decoders.append(step("Strip", content=" ", start=1, stop=0))
    return step("Sequence", decoders=decoders)


def _effect(part: str, value: Json | None) -> list[Json]:
    """The steps in the library's own spelling, without what changes no id."""
    found = steps_of(json.loads(parsed(part, value).to_str())[part])
    return [{**one, "trim_offsets": None} for one in found if one["type"] != "Sequence"]


# The model types of each class. Under "" are those whose tokenizer.json is taken as it is.
# Tests compare these tables with transformers' own.
_TYPES = {
    "": (
        "EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe "
        "fastspeech2_conformer flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe "
        "glm_image glmasr got_ocr2 gpt_bigcode gradium_phonon_tts granite granitemoe granitemoehybrid "
        "granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3 iquestcoder "
        "jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr "
        "minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 "
        "mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron "
        "nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl pegasus_x "
        "persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm step3_vl umt5 "
        "vipllava voxtral voxtral_realtime xlm-roberta-xl"
    ),
    "Albert": "albert yoso",
    "Bart": "florence2",
    "Bert": (
        "align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git "
        "grounding-dino layoutlm megatron-bert mm-grounding-dino nezha nomic_bert qdqbert realm "
        "retribert squeezebert tvp vilt visual_bert"
    ),
    "BigBird": "big_bird",
    "CLIP": "aimv2 clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip",
    "Camembert": "camembert",
    "CodeLlama": "code_llama",
    "Cohere": "aya_vision cohere cohere2",
    "DPRQuestionEncoder": "dpr",
    "Deberta": "deberta",
    "DebertaV2": "deberta-v2",
    "Funnel": "funnel",
    "GPT2": (
        "blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip "
        "instructblipvideo jais2 opt phi starcoder2"
    ),
    "GPTNeoX": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
    "Gemma": (
        "diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma "
        "shieldgemma2 t5gemma zaya"
    ),
    "LED": "led",
    "LayoutLMv3": "layoutlmv3",
    "Llama": "idefics idefics2",
    "Lxmert": "lxmert",
    "MBart": "mbart",
    "MBart50": "mbart50",
    "MPNet": "mpnet",
    "MobileBert": "mobilebert",
    "Mvp": "mvp",
    "Nllb": "nllb nllb-moe",
    "Pegasus": "pegasus",
    "Qwen2": (
        "audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl lighton_ocr "
        "llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2 qwen2_5_omni qwen2_5_vl "
        "qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_next qwen3_omni_moe qwen3_vl "
        "qwen3_vl_moe vibevoice"
    ),
    "Qwen3_5": (
        "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe qwen4_moe_text "
        "qwen4_text"
    ),
    "Roberta": (
        "bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta roberta-prelayernorm"
    ),
    "T5": "mt5 musicgen musicgen_melody switch_transformers t5",
    "Whisper": "whisper",
    "XLMRoberta": "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
    "XLNet": "xlnet",
}
_OF_OTHER_CLASSES = (
    "barthez bartpho bert-generation bert-japanese bertweet biogpt blenderbot "
    "blenderbot-small byt5 canine clvp cpm cpmant ctrl data2vec-audio dia ergo esm esmc esmfold2 "
    "flaubert fnet fsmt gpt-sw3 gpt_neox_japanese granite_speech5_ctc herbert hubert "
    "lasr_ctc lasr_encoder layoutlmv2 layoutxlm luke m2m_100 marian markuplm mgp-str "
    "mluke myt5 nemotron3_5_asr nemotron_asr_streaming nougat omniasr_ctc openai-gpt parakeet_ctc "
    "parakeet_rnnt parakeet_tdt perceiver phobert plbart pp_formulanet prophetnet rag "
    "reformer rembert roc_bert roformer seamless_m4t seamless_m4t_v2 siglip siglip2 "
    "speech_to_text speecht5 splinter tapas tipsv2 udop unispeech unispeech-sat videoprism vits "
    "wav2vec2 wav2vec2-bert wav2vec2-conformer wav2vec2_phoneme xglm xlm"
)
CLASS_OF_TYPE = {name: family for family, names in _TYPES.items() for name in names.split()} | {
    name: f"that of {name}" for name in _OF_OTHER_CLASSES.split()
}
# For these types, and for these hub names, transformers does not believe the class that the folder names.
OVERRULED = (
    "arctic chatlm cohere_asr ernie4_5 ernie4_5_moe fuyu h2ovl_chat hyperclovax "
    "hyperclovax_vision_v2 hyperclovax_vlm internlm2 internlm3 iquestcoder jamba llava llava_next "
    "minicpm3 minicpmv minimax_m2 modernbert modernbert-decoder molmo molmo2 nemotron nvfp4 "
    "opencua openvla paddleocr_vl phi3 phi3_v phimoe qwen2 qwen3_5 qwen3_5_moe qwen3_5_moe_text "
    "qwen4_exp siglip2 smolvlm step3_vl vipllava"
)
PLAIN_NAMES = (
    "allenai/dolma2-tokenizer deepseek-ai/deepseek-coder-* "
    "deepseek-ai/deepseek-r1-distill-llama-* google/umt5-small naver-clova-ix/donut-* "
    "salesforce/blip2-flan-t5-* salesforce/blip2-opt-* salesforce/instructblip-flan-t5-* "
    "stepfun-ai/step-3.7-*"
)
_PLAIN_CLASSES = ("", "Bloom", "PreTrained", "PythonBackend", "TokenizersBackend")


def class_of(config: Json, model: Json, hub_name: str) -> str | None:
    """The name without "Tokenizer", from `tokenizer_config.json` and `config.json`. None is no class."""
    kind, named = model.get("model_type", ""), config.get("tokenizer_class") or model.get("tokenizer_class")
    overruled = bool({kind, model.get("model_name")} & set(OVERRULED.split()))
    code = config.get("auto_map")
    if (code.get("AutoTokenizer") if isinstance(code, dict) else code) and not overruled:
        return "code of its own, named in auto_map"
    if any(fnmatch(hub_name.lower(), pattern) for pattern in PLAIN_NAMES.split()):
        return None
    usual = CLASS_OF_TYPE.get(kind)
    if not named and kind == "encoder-decoder":
        usual = CLASS_OF_TYPE.get(model["encoder"]["model_type"])
    if not named or (not code and (usual == "" or (usual and overruled))):
        return usual or None
    family = named.removesuffix("Fast").removesuffix("Tokenizer")
    return None if family in _PLAIN_CLASSES else family
