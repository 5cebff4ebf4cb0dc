"""How the result of `diff` shows itself."""

from typing import Any

from ..lazy import pd
from ..markup import paragraph, table_html, table_markdown, without_math

_ROWS, _WIDTH = 20, 80


def _shorten(value: Any) -> str:
    text = "" if value is None else str(value)
    return text[:_WIDTH] + "…" * (len(text) > _WIDTH)


class Differences(pd.core.frame.DataFrame):
    """What `diff` returns. It shows its verdict and example, and a part of it is a plain DataFrame."""

    def _lay_out(self, say: Any, tabulate: Any) -> list[str]:
        rows = self.groupby("what", sort=False).head(_ROWS // max(self["what"].nunique(), 1) + 1).copy()
        rows[["item", "a", "b"]] = rows[["item", "a", "b"]].map(_shorten)
        parts = [say(self.attrs["verdict"]), *[tabulate(rows)] * bool(len(rows))]
        parts += [say(f"These are {len(rows)} of {len(self):,} rows.")] * (len(rows) < len(self))
        if "share" in self.attrs:
            parts.append(say("Ids differ in {share:.1%} of {documents:,} documents.".format(**self.attrs)))
        if example := self.attrs.get("example"):
            parts.append(say(f"The shortest is {example['text']!r:.200}. From where they part:"))
            parts.append(tabulate(pd.DataFrame({side: pd.Series(example[side], dtype=str) for side in "ab"})))
        return parts

    def __repr__(self) -> str:
        return "\n\n".join(self._lay_out(str, table_markdown))

    def _repr_html_(self) -> str:
        return without_math("".join(self._lay_out(paragraph, table_html)))
