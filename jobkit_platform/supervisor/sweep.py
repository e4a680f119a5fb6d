"""Puts an array element's values in place of each {{NAME}} in its command and its variables.

A value is always one piece of text. In a shell's script, one that could be read as syntax is not written out: the
script gets a reference to the variable that holds it, quoted to suit the place.
"""

import os
import re
from collections.abc import Iterator

from jobkit.model import sweep_variable

from .halt import SHELLS

_PLACEHOLDER = re.compile(r"\{\{ *([\w.-]+) *\}\}", re.ASCII)
_PLAIN = re.compile(r"[\w@%+=:./-]+", re.ASCII)
_TOKEN = re.compile(
    r"""(?P<placeholder>\{\{ *[\w.-]+ *\}\})|\\\{|\\.|<<<|<<-? *(?P<quote>['"\\]?)(?P<end>[A-Za-z_]\w*)['"]?"""
    r"""|\$\(|(?P<comment>(?<![^\s;])#)|.""",
    re.ASCII | re.DOTALL,
)
_QUOTED = {"'": "'\"%s\"'", '"': "%s", "here": "%s"}


def fill(text: str, values: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def fill_command(command: list[str], values: dict[str, str]) -> list[str]:
    scripts = set(_scripts(command))
    return [(_fill_script if place in scripts else fill)(word, values) for place, word in enumerate(command)]


def _scripts(command: list[str]) -> Iterator[int]:
    """Yield the place of the script of a shell with -c, also behind a wrapper such as `timeout`."""
    in_shell = has_script = False
    for place, word in enumerate(command):
        is_option = word[:1] in "-+" or re.fullmatch("[-+][a-z]*[oO]", command[place - 1])
        if has_script and not is_option:
            yield place
            in_shell = has_script = False
        else:
            in_shell |= os.path.basename(word) in SHELLS
            has_script |= in_shell and bool(re.fullmatch("-[a-z]*c[a-z]*", word))


def _fill_script(script: str, values: dict[str, str]) -> str:
    # The innermost quote, bracket, comment or here-document is last.
    nesting, result, position = [""], "", 0
    # These here-documents have been announced. Each has its kind and its delimiter.
    endings: list[tuple[str, str]] = []
    while found := _TOKEN.match(script, position):
        token, inside = found[0], nesting[-1]
        if inside in ("'", "#", "raw here") and not found["placeholder"]:
            token = token[0]  # Nothing is special here but the end.
        position += len(token)
        if found["placeholder"] and (name := token.strip("{ }")) in values:
            # Nothing is syntax in a here-document whose delimiter is quoted.
            is_plain = _PLAIN.fullmatch(values[name]) and not script.startswith(("<", ">"), position)
            is_text = is_plain or inside in ("raw here", "#")
            result += values[name] if is_text else _QUOTED.get(inside, '"%s"') % f"${{{sweep_variable(name)}}}"
            continue
        result += token
        if token == "\n":
            if inside == "#" or (inside.endswith("here") and result.split("\n")[-2].strip() == endings[0][1]):
                endings = endings[nesting.pop() != "#" :]
            if endings and nesting[-1] in ("", "(", "`"):
                nesting.append(endings[0][0])
        elif token == {"(": ")"}.get(inside, inside) and inside != "#":
            nesting.pop()
        elif inside in ("'", "#", "raw here"):
            pass
        elif token in ("$(", "`"):
            nesting.append(token[-1])
        elif inside not in ('"', "here"):
            nesting += [token] if token in ("'", '"', "(") or found["comment"] else []
            endings += [("raw here" if found["quote"] else "here", found["end"])] if found["end"] else []
    return result
