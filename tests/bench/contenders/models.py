"""Adapts SmolLM2 to a language and prunes XLM-R with the first half of NTREX, and measures on the second."""

import json
import random
import re
from pathlib import Path

SMOL, XLMR = "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/xlm-roberta-base"
NOTEBOOK = Path(__file__).parents[3] / "notebooks" / "adapt.ipynb"
PRUNED = 30_000
LANGUAGES = {"Korean": "kor", "Turkish": "tur", "Hindi": "hin", "Russian": "rus"}
FILES = {**LANGUAGES, "English": "eng", "German": "deu"}
EVERY = 25  # of the second half's lines are measured: a model is slow on a CPU
SUMS = "2 + 3 = 5\n11 + 12 = 23\n{} + {} ="
QUESTION, ANSWER = "What is the capital of France?", "Paris"


def halves(ntrex, language):
    [path] = Path(ntrex).glob(f"newstest2019-*.{FILES[language]}.txt")
    lines = path.read_text("utf-8").splitlines()
    return lines[: len(lines) // 2], lines[len(lines) // 2 :]


def code():
    """Passages of the package packaging, which the built-in sample does not hold."""
    import packaging

    text = "".join(path.read_text("utf-8") for path in sorted(Path(packaging.__file__).parent.glob("*.py")))
    return re.findall(r"(?s).{600}.*?\n", text)


def adapt(ntrex, scratch, language, control, model=SMOL, **given):
    """Run the notebook on one file. For the control, it "prunes" the tokenizer to the size that it has."""
    import papermill

    import tokenizer_kit as tk

    source, folder = Path(scratch, f"{language}.txt"), Path(scratch, language + "-control" * control)
    source.write_text("\n".join(halves(ntrex, language)[0]) + "\n", "utf-8")
    given |= {"model": model, "source": str(source), "output_dir": str(folder)}
    if control:
        given = {"prune_to": tk.load(model).vocab_size, "minutes": 5} | given
    given["workdir"] = str(Path(scratch, "work"))
    papermill.execute_notebook(NOTEBOOK, f"{folder}.ipynb", given, progress_bar=False)
    steps = json.loads((folder / "manifest.json").read_bytes())["settings"]["steps"]
    return {"folder": str(folder), "steps": steps}


def measure(ntrex, model, languages, base=SMOL):
    """Bits per byte, tokens and the share of new pieces for each text; the sums that are right; a reply."""
    import torch
    from transformers import pipeline

    import tokenizer_kit as tk

    write = pipeline("text-generation", model, dtype=torch.float32)
    old_size, found = tk.load(base).vocab_size, {}
    texts = {name: halves(ntrex, name)[1] for name in (*languages, "English")} | {"code": code()}
    for name, own in texts.items():
        ids = [id for row in write.tokenizer(own, add_special_tokens=False).input_ids for id in row]
        bits = tk.bits_per_byte(write.model, own[::EVERY], tokenizer=model)
        found[name] = {"bits": bits, "tokens": len(ids), "new": sum(id >= old_size for id in ids) / len(ids)}
    chance, right = random.Random(0), 0
    for one, other in [(chance.randrange(10, 50), chance.randrange(10, 50)) for _ in range(10)]:
        [reply] = write(SUMS.format(one, other), max_new_tokens=4, do_sample=False, return_full_text=False)
        right += re.findall(r"\d+", reply["generated_text"])[:1] == [str(one + other)]
    [chat] = write([{"role": "user", "content": QUESTION}], max_new_tokens=24, do_sample=False)
    return found | {
        "sums": right,
        "reply": chat["generated_text"][-1]["content"],
        "pieces": len(write.tokenizer) - old_size,
    }


def pruned(ntrex, scratch):
    import torch
    from transformers import AutoModel, AutoTokenizer

    import tokenizer_kit as tk

    english, german = halves(ntrex, "English"), halves(ntrex, "German")
    corpus = tk.ingest(english[0] + german[0], held_out=0, workdir=Path(scratch, "work"))
    tok = tk.prune(XLMR, tk.build_index(corpus), vocab_size=PRUNED)
    result = tk.transplant(XLMR, tok, Path(scratch, "pruned"))
    old, new = (AutoTokenizer.from_pretrained(where) for where in (XLMR, result.folder))
    texts = english[1] + german[1]
    whole = [text for text in texts if old.tokenize(text) == new.tokenize(text)]
    compared, states = whole[:: len(whole) // 20 + 1], []
    for where, tokenizer in ((XLMR, old), (result.folder, new)):
        with torch.no_grad():
            model = AutoModel.from_pretrained(where)
            states.append([model(**tokenizer(text, return_tensors="pt"))[0] for text in compared])
    return {
        "texts": len(texts),
        "whole": len(whole),
        "compared": len(compared),
        "difference": max((one - other).abs().max().item() for one, other in zip(*states, strict=True)),
        "before": result.megabytes_before,
        "after": result.megabytes_after,
    }
