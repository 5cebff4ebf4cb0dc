"""What the character and whitespace tokenizers share: a list of tokens, and no model."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from ...storage.output import new_file
from ..base import Tokenizer
from ..vocabulary import Spelling

UNKNOWN = "<unk>"


class ListedTokenizer(Tokenizer):
    """An id outside the vocabulary stands for `<unk>`, where other kinds refuse it."""

    unk_id: int
    _fixed: ClassVar[tuple[str, ...]]
    _gap: ClassVar[str]

    def _set_pieces(self, pieces: Sequence[str]) -> None:
        kinds = dict.fromkeys(self._fixed, "control") | {UNKNOWN: "unknown", "": "unused"}
        self.model_type = self.kind
        self.spelling = Spelling(spaces=(), implied_space=bool(self._gap))
        self.pieces = tuple(pieces)
        self.piece_kinds = tuple(kinds.get(piece, "normal") for piece in pieces)
        self._text_ids = {piece: id for id, piece in enumerate(pieces) if piece not in kinds}
        self._decoded = {id: one for id, one in enumerate(pieces) if one == UNKNOWN or one not in kinds}
        self.unk_id, self.pad_id = self.piece_ids[UNKNOWN], self.piece_ids.get("<pad>")
        self.bos_id, self.eos_id = self.piece_ids.get("<sos>"), self.piece_ids.get("<eos>")

    def id_to_piece(self, id: int) -> str:
        outside = isinstance(id, int | np.integer) and not 0 <= id < self.vocab_size
        return UNKNOWN if outside else super().id_to_piece(id)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write a folder, or only the native file if the name ends as that does (`vocab.json`, `en.txt`)."""
        path = Path(folder).expanduser()
        if path.suffix.lower() != Path(self.file_name).suffix or path.is_dir():
            return super().save(path, overwrite=overwrite)
        with new_file(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(self.native)
        return path

    def _decode(self, ids: Sequence[int]) -> str:
        if isinstance(ids, np.ndarray):
            ids = ids.tolist()
        shown, size = self._decoded, self.vocab_size
        return self._gap.join([shown.get(id, UNKNOWN) for id in ids if id in shown or not 0 <= id < size])
