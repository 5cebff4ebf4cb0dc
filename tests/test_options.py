import inspect
from pathlib import Path

import pytest
from pydantic import BaseModel, ValidationError

from tests.tools.reference import public_names
from tokenizer_kit import OptionError, build_index, train
from tokenizer_kit.options import Positive, Share, checked


@checked
def stage(folder: Path, *, vocab_size: Positive = 10, held_out: Share = 0.0):
    return folder, vocab_size, held_out


def test_arguments_are_converted():
    assert stage("out", vocab_size=3.2e4, held_out="0.5") == (Path("out"), 32000, 0.5)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        (["out"], {"vocab_sise": 5}, "Did you mean 'vocab_size'"),
        (["out"], {"zzz": 5}, "Choose from: folder, vocab_size"),
        (["out"], {"vocab_size": 0}, "vocab_size=0"),
        (["out"], {"vocab_size": 1.5}, "vocab_size=1.5"),
        (["out"], {"held_out": float("nan")}, "held_out=nan"),
        (["out", 500], {}, "keyword-only"),
        ([None], {}, "folder=None"),
        ([], {}, "folder is required"),
    ],
)
def test_a_mistake_names_its_option(args, options, message):
    with pytest.raises(OptionError, match=message):
        stage(*args, **options)


def test_a_path_in_place_of_a_corpus_names_the_class():
    with pytest.raises(OptionError, match=r"corpus='folder': .* instance of Corpus"):
        build_index("folder")
    with pytest.raises(OptionError, match=r"index='folder': .* instance of Index"):
        train("folder")


def test_an_error_from_inside_is_not_blamed_on_the_options():
    class Row(BaseModel):
        size: int

    @checked
    def read():
        Row(size="many")

    with pytest.raises(ValidationError):
        read()


def test_a_misplaced_url_is_quoted_without_its_secrets():
    with pytest.raises(OptionError, match=r"'https://localhost/a' needs a name"):
        stage("folder", "https://me:secret@localhost/a?token=secret")


def test_help_shows_a_short_signature():
    assert str(inspect.signature(stage)) == "(folder, *, vocab_size=10, held_out=0.0)"
    shown = {
        name: str(inspect.signature(value))
        for name, value in public_names().items()
        if "Error" not in name and "Warning" not in name
    }
    assert [name for name in shown if "Annotated" in shown[name]] == []
