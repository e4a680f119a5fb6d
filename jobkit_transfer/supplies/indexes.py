"""Gives uv the user's settings for pip, which uv does not read. uv's own settings win over those."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jobkit.errors import InvalidJob
from jobkit.text import read_text

Settings = dict[str, list[str]]
LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint")
UV_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
UV_INDEX_KEYS = {"index", "index-url", "extra-index-url", "no-index"}


def uv_settings(folder: Path, from_files: Mapping[str, list[str]], scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Return uv's flags and variables. Addresses go in variables, where other users cannot see their passwords."""
    pip, variables, flags = _pip_settings(), dict(os.environ), []
    own = {key for table in _uv_tables(folder) for key in table}
    if own & UV_INDEX_KEYS or any(map(variables.get, UV_INDEX_VARIABLES)):
        pip = {key: values for key, values in pip.items() if key not in UV_INDEX_KEYS}
    for key, values in from_files.items():
        pip[key] = [*pip.get(key, []), *values]

    def extend(variable: str, separator: str, values: list[str]) -> None:
        if values:
            variables[variable] = separator.join(filter(None, [variables.get(variable), *values]))

    if "index-url" in pip:
        variables.pop("UV_INDEX_URL", None)
        variables["UV_DEFAULT_INDEX"] = pip["index-url"][-1]
    extend("UV_EXTRA_INDEX_URL", " ", extra := _existing(pip.get("extra-index-url", [])))
    extend("UV_FIND_LINKS", ",", _existing(pip.get("find-links", [])))
    extend("UV_INSECURE_HOST", " ", pip.get("trusted-host", []))
    if extra and "index-strategy" not in own:
        # pip takes the best version on any index, and files that were written for it count on that.
        variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    for key, variable in {"client-cert": "SSL_CLIENT_CERT", "timeout": "UV_HTTP_TIMEOUT"}.items():
        if key in pip:
            value = pip[key][-1]
            variables.setdefault(variable, value.partition(".")[0] if key == "timeout" else os.path.expanduser(value))
    if "proxy" in pip:
        variables["HTTP_PROXY"] = variables["HTTPS_PROXY"] = pip["proxy"][-1]
    if pip.get("keyring-provider", [""])[-1] in ("import", "subprocess"):
        variables.setdefault("UV_KEYRING_PROVIDER", "subprocess")
    _trust(pip, variables, scratch)
    for key, flag in {"no-index": "--no-index", "pre": "--prerelease=allow"}.items():
        flags += [flag] if pip.get(key, [""])[-1].lower() in ("1", "true", "yes", "on") else []
    return [*flags, *(f"--constraints={file}" for file in _existing(pip.get("constraint", [])))], variables


def _trust(pip: Settings, variables: dict[str, str], scratch: Path) -> None:
    """uv takes one file of authorities, so it gets all that pip or uv would have used. Both trust the system's."""
    named = [*pip.get("cert", []), *map(variables.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))]
    if files := [path for name in dict.fromkeys(named) if name and (path := Path(name).expanduser()).is_file()]:
        (bundle := scratch / "authorities.pem").write_bytes(b"\n".join(map(Path.read_bytes, files)))
        variables["SSL_CERT_FILE"] = str(bundle)
    elif "UV_NATIVE_TLS" not in variables:
        variables.setdefault("UV_SYSTEM_CERTS", "true")


def _existing(places: list[str]) -> list[str]:
    """pip passes over a folder that is missing, where uv would stop."""
    kept = []
    for place in places:
        if "://" in place and not place.startswith("file:"):
            kept.append(place)
        elif (path := Path(url2pathname(urlsplit(place).path) if "://" in place else place).expanduser()).exists():
            kept.append(path.absolute().as_uri())
    return kept


def _pip_settings() -> Settings:
    parser = configparser.RawConfigParser(strict=False)
    for file in filter(os.path.isfile, _pip_files()):
        try:
            parser.read_string(read_text(file))
        except configparser.Error as error:  # The error's text would show the line, which may hold a password.
            raise InvalidJob(f"{file} is not a valid configuration of pip. Mend it.") from error
    given = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    given += [(name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    named = ((name.lower().replace("_", "-").removeprefix("default-"), value.strip()) for name, value in given)
    return {name: value.split() if name in LISTS else [value] for name, value in named if value}


def _pip_files() -> Iterator[Path]:
    """Yield pip's configuration files in pip's order, in which the last one wins."""
    named, home = os.environ.get("PIP_CONFIG_FILE"), Path.home()
    if named == os.devnull:
        return
    mac = "Library/Application Support"
    system, user = _config_folders()
    yield from (folder / "pip/pip.conf" for folder in (*system, Path("/", mac)))
    yield Path("/etc/pip.conf")
    if not (named and os.path.exists(named)):
        yield from (home / ".pip/pip.conf", user / "pip/pip.conf", home / mac / "pip/pip.conf")
    # The environment in which the user runs pip need not be the one that jobkit is installed in.
    for prefix in filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX"), os.environ.get("VIRTUAL_ENV"))):
        yield Path(prefix, "pip.conf")
    yield from [Path(named)] if named else []


def _config_folders() -> tuple[list[Path], Path]:
    system = [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
    return system, Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_tables(folder: Path) -> Iterator[dict[str, object]]:
    """Yield the tables of settings that uv may read. uv itself reports a file that is not valid."""
    system, user = _config_folders()
    files = [place / name for place in (folder, *folder.parents) for name in ("uv.toml", "pyproject.toml")]
    files += [place / "uv/uv.toml" for place in (user, *system, Path("/etc"))]
    for file in [Path(named)] if (named := os.environ.get("UV_CONFIG_FILE")) else files:
        with suppress(OSError, ValueError, AttributeError):
            table = tomllib.loads(file.read_text())
            table = table.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else table
            # An explicit index serves only the packages that name it, so the rest still come from pip's.
            if all(index.get("explicit") for index in table.get("index", [])):
                table.pop("index", None)
            yield from (table, table.get("pip", {}))
