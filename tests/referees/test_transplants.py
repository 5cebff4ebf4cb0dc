"""Transplanted models of the hub, in the libraries that users open them with."""

import shutil
import subprocess
import wave

import numpy as np
import pytest

import tokenizer_kit as tk

pytestmark = [pytest.mark.hub, pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")]
TEXTS = ["The house is small, and the garden is large.", "A little home has a big yard."]


def pruned(name, folder, vocab_size):
    index = tk.build_index(tk.ingest([*TEXTS, *(f" {text}" for text in TEXTS)], held_out=0))
    return str(tk.transplant(name, tk.prune(name, index, vocab_size=vocab_size), folder).folder)


@pytest.mark.referee("sentence_transformers")
def test_sentence_transformers_gives_the_same_vectors(tmp_path):
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    before, after = (SentenceTransformer(each).encode(TEXTS) for each in (name, pruned(name, tmp_path, 5000)))
    np.testing.assert_allclose(after, before, atol=1e-6)


@pytest.mark.referee("torch")
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng to speak")
def test_whisper_gives_the_same_transcript_and_cannot_be_extended(tmp_path):
    from transformers import pipeline

    name, path = "openai/whisper-tiny", tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-s", "130", "-w", path, TEXTS[0]], check=True)
    with wave.open(str(path)) as file:
        sound, rate = np.frombuffer(file.readframes(-1), np.int16) / 2**15, file.getframerate()
    sound = np.interp(np.arange(0, len(sound), rate / 16_000), np.arange(len(sound)), sound)
    before, after = (
        pipeline("automatic-speech-recognition", each)(sound, return_timestamps=True)
        for each in (name, pruned(name, tmp_path / "pruned", 12_000))
    )
    assert "garden" in before["text"] and after == before
    longer = tk.extend(name, tk.build_index(tk.ingest(["το ξυλοφωνο"], held_out=0)), new_pieces=2, keep=[])
    with pytest.raises(tk.InputError, match="timestamp"):
        tk.transplant(name, longer, tmp_path / "longer")


@pytest.mark.referee("torch")
def test_pipeline_continues_english_as_before_with_an_extended_model(tmp_path):
    from transformers import pipeline

    name, index = "distilbert/distilgpt2", tk.build_index(tk.ingest(["ξυλοφωνο και βιολι"], held_out=0))
    folder = tk.transplant(name, tk.extend(name, index, new_pieces=9, keep=[]), tmp_path).folder
    before, after = (
        pipeline("text-generation", str(each))(TEXTS[0], max_new_tokens=8, do_sample=False)
        for each in (name, folder)
    )
    assert after == before
