"""The normalizers of tokenizers and of sentencepiece, on Arrow arrays."""
