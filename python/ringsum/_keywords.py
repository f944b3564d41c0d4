"""The keywords of an Integrator and its calls, and their way into the core's settings.

The core's table declares them. Their types are checked here, and their values in the core.
"""

import difflib
import math
import numbers
import operator
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict  # noqa: F401

import numpy as np
from numpy.typing import ArrayLike  # noqa: F401  (the table's types name it, and Literal)

from ringsum import _core
from ringsum._errors import InputError, reword
from ringsum._foreign import on_host
from ringsum._listener import Progress

Path = str | bytes | os.PathLike[str]


class Option(NamedTuple):
    keyword: str
    flag: str  # without its dashes
    taken_by: Literal["integrator", "call", "output"]
    words: tuple[str, ...]  # the kind of each value in one use
    uses: Literal["one", "repeated", "listed", "named"]
    type: str
    default: str
    help: str


OPTIONS = {option.keyword: option for option in map(Option._make, _core.option_table())}
# Where the core holds the arrays, under names that stand in the settings.
_HELD = {"mask": "masks_in_memory", "image": "images_in_memory"}
_IMAGES = [option for option in OPTIONS.values() if option.words[0] in _HELD]


def _types(*takers: str) -> dict[str, Any]:
    types = {name: option.type for name, option in OPTIONS.items() if option.taken_by in takers}
    return types | {"progress": Progress}


if TYPE_CHECKING:  # the build writes this stub
    from ringsum._keyword_types import CallKeywords as CallKeywords
    from ringsum._keyword_types import FileKeywords as FileKeywords
    from ringsum._keyword_types import Keywords as Keywords
else:
    CallKeywords = TypedDict("CallKeywords", _types("call"), total=False)
    FileKeywords = TypedDict("FileKeywords", _types("call", "output"), total=False)
    Keywords = TypedDict("Keywords", _types("call", "integrator"), total=False)


def reference() -> str:
    """The list of keywords in Integrator's docstring."""
    headings = {
        "integrator": "For the whole Integrator:",
        "call": "Also for each call, as is `progress`:",
        "output": "For `integrate_files`:",
    }
    lines = []
    for taker, heading in headings.items():
        lines += ["", f"    {heading}", ""]
        for option in (option for option in OPTIONS.values() if option.taken_by == taker):
            text = f"If False: {option.help}" if option.flag.startswith("no-") else option.help
            text += f"; default: {option.default}" if option.default else ""
            lines.append(f"        {option.keyword}: {option.type}")
            lines += [" " * 12 + line for line in textwrap.wrap(reword(text), 80)]
    return "\n".join(lines) + "\n"


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def absolute(path: Path) -> str:
    """Nothing is tidied, since the text may be a pattern or hold a path inside the file."""
    name = os.fsdecode(path)
    if not name:
        raise ValueError("the file's name is empty")
    is_url = name.startswith(("silx:", "fabio:")) and not os.path.exists(name)
    return name if is_url else os.path.join(os.getcwd(), name)


def _whole(value: Any) -> int:
    number = operator.index(value)
    if abs(number) >= 2**62:
        raise ValueError("it is out of range")
    return number


def _real(value: Any) -> float:
    if isinstance(value, str | bytes | bool):
        raise TypeError("it must be a number")
    return float(value)


def truth(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError("it must be True or False")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("it must be a string")
    return value


def _slice(value: Any) -> str:
    if not isinstance(value, slice | range):
        raise TypeError("it must be a slice or a range")
    if isinstance(value, range) and min(value.start, value.stop) < 0:
        raise ValueError("only a slice counts from the end")
    ends = (value.start, value.stop, value.step)
    return ":".join("" if end is None else str(_whole(end)) for end in ends)


def _numbers(value: Any) -> str | np.ndarray:
    if is_path(value):
        return absolute(value)
    values = np.ma.filled(np.ma.array(value, np.float64, copy=True, order="C"), math.nan)
    if values.size == 0:
        raise ValueError("it has no values")
    return values


def _source(value: Any) -> str | float | np.ndarray:
    if isinstance(value, str) and not _core.source_is_file(value):
        return value
    return _real(value) if isinstance(value, numbers.Real) else _numbers(value)


_WORDS: dict[str, Callable[[Any], Any]] = {
    "truth": truth,
    "whole": _whole,
    "real": _real,
    "text": _text,
    "whole_or_text": lambda value: value if isinstance(value, str) else _whole(value),
    "choice": _text,
    "slice": _slice,
    "source": _source,
    "path": absolute,
    "numbers": _numbers,
}


def as_word(name: str, value: Any, word: str) -> Any:
    """For a keyword that is not in the table."""
    return _converted(name, value, _WORDS[word])


def _one_use(words: Sequence[str], value: Any) -> Any:
    if len(words) == 1:
        return _WORDS[words[0]](value)
    if is_path(value) or len(value) != len(words):
        raise ValueError(f"it must be {len(words)} values")
    return tuple(_WORDS[word](item) for word, item in zip(words, value, strict=True))


def _is_one_use(option: Option, value: Any) -> bool:
    if len(option.words) > 1:
        return len(value) > 0 and (is_path(value[0]) or np.isscalar(value[0]))
    # A list of numbers is one array.
    return not isinstance(value, list | tuple) or not any(map(is_path, value))


def _all_uses(option: Option, value: Any) -> Any:
    if value is None and option.words != ("truth",):
        return None
    if option.uses == "listed":
        if isinstance(value, str):
            value = [word.strip() for word in value.split(",")]
        return [_one_use(option.words, use) for use in (value if np.iterable(value) else [value])]
    if option.uses != "one" and isinstance(value, Mapping):
        is_pair = len(option.words) == 2
        value = [(name, item) if is_pair else (name, *item) for name, item in value.items()]
    elif option.uses == "one" or _is_one_use(option, value):
        return _one_use(option.words, value)
    return [_one_use(option.words, use) for use in value]


def _converted(name: str, value: Any, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(value)
    except (TypeError, ValueError) as error:
        shown = repr(value) if len(repr(value)) < 60 else f"this {type(value).__name__}"
        kind = TypeError if isinstance(error, TypeError) else InputError
        raise kind(f"`{name}` cannot be {shown}: {error}") from None


def _setting(name: str, value: Any, *takers: str) -> Any:
    """The keyword's value as the core takes it."""
    if name == "progress":
        return value
    option = OPTIONS.get(name)
    if option is not None and option.taken_by in takers:
        return _converted(name, on_host(value), lambda given: _all_uses(option, given))
    if option is not None and option.taken_by == "integrator":
        raise TypeError(f"`{name}` is set for a whole Integrator; `replace` makes another")
    if option is not None:
        raise TypeError(f"`{name}` is a keyword of `integrate_files`")
    nearest = difflib.get_close_matches(name, list(_types(*takers)), n=1)
    advice = f"; did you mean `{nearest[0]}`?" if nearest else ""
    raise TypeError(f"there is no keyword `{name}`{advice}")


def call_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _setting(name, value, "call") for name, value in keywords.items()}


def output_settings(**keywords: Any) -> dict[str, Any]:
    """Of a call that may write a file: FileKeywords."""
    return {name: _setting(name, value, "call", "output") for name, value in keywords.items()}


def _pixels(value: Any, is_mask: bool) -> np.ndarray:
    image = np.asanyarray(value)
    if image.ndim != 2 or image.size == 0 or image.dtype.kind not in "biuf":
        raise ValueError(f"it must be a 2D array of numbers, not {image.dtype} {image.shape}")
    if is_mask:
        return np.ascontiguousarray(np.ma.filled(image != 0, True)).view(np.uint8)
    return np.ascontiguousarray(np.ma.filled(image.astype(np.float32, copy=False), math.nan))


def _several(value: Any) -> Sequence[Any]:
    """Tells a list of images from one image that is written as a list of rows."""
    if isinstance(value, list | tuple) and all(is_path(v) or np.ndim(v) == 2 for v in value):
        return value
    return [value]


def _set_images(settings: dict[str, Any], option: Option, value: Any) -> None:
    role, is_mask, is_list = option.keyword, option.words == ("mask",), option.uses != "one"
    held = settings.setdefault(_HELD[option.words[0]], {})
    value = on_host(value)
    images = [] if value is None else _several(value) if is_list else [value]
    for name in [name for name in held if name.startswith(f"<mean {role} ")]:
        del held[name]
    names = []
    for number, image in enumerate(images):
        if is_path(image):
            names.append(_converted(role, image, absolute))
            held.pop(names[-1], None)  # a file that is named again is read again
        else:
            # The core records a name of this form as it is, and not as a file's.
            names.append(f"<array {role} {number}>")
            held[names[-1]] = _converted(role, image, lambda v: _pixels(v, is_mask))
    settings[role] = names


def _image_names(settings: Mapping[str, Any]) -> Iterable[str]:
    for option in _IMAGES:
        names = settings.get(option.keyword) or []
        yield from [names] if isinstance(names, str) else names


def apply_keywords(
    keywords: Mapping[str, Any], settings: dict[str, Any], call_defaults: dict[str, Any]
) -> None:
    """Sorts an Integrator's keywords into the core's settings and the defaults for its calls."""
    for name, value in keywords.items():
        option = OPTIONS.get(name)
        if option in _IMAGES:
            _set_images(settings, OPTIONS[name], value)
        elif option is not None and option.taken_by == "integrator":
            settings[name] = _setting(name, value, "integrator")
        else:
            call_defaults[name] = _setting(name, value, "call", "integrator")
    named = set(_image_names(settings))
    for key in settings.keys() & _HELD.values():
        kept = [name for name in settings[key] if name in named or name.startswith("<mean ")]
        settings[key] = {name: settings[key][name] for name in kept}


def flags_of(keywords: Mapping[str, Any]) -> set[str]:
    """The flags that the keywords stand for, which a configuration file must leave alone."""
    # None turns off what the file turns on, but these say something only if they have a value.
    needing_values = ("config", "unit", "fit2d", "bin_edges", "second_unit", "sector", "regions")
    unset = {name for name in needing_values if keywords.get(name) is None}
    return {OPTIONS[name].flag for name in keywords.keys() & OPTIONS.keys() - unset}
