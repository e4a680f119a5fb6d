"""Tells which files hold secrets, by their names and their contents."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from jobkit.model.submission import KNOWN_TOKEN, URL_PASSWORD, looks_secret
from jobkit.text import decode

# This is the limit of a job file. A larger file is data.
MAX_BYTES = 4 << 20
MIN_MASKED = 6
DOTENV = re.compile(r"(?i)(?!.*[._-](example|sample|template|dist)\b)(\.env([._-].*)?|.*\.env|\.envrc|\.flaskenv)~?")
_CREDENTIALS = re.compile(
    r"(?i)(.*/)?([._]netrc|\.pgpass|\.git-credentials|\.s3cfg|kaggle\.json|\.aws/credentials|\.docker/config\.json"
    r"|\.kube/config|[^/]*kubeconfig|huggingface/(stored_)?tokens?|\.streamlit/secrets\.toml|[^/]+\.(p12|pfx|jks|ppk))"
)
_SETTINGS = re.compile(
    r"(?i).*\.(ya?ml|toml|ini|cfg|conf|xml|properties|sh|bash|sbatch|lock)|\.(pypirc|npmrc|condarc|gitmodules)|pipfile"
    r"|config|credentials|.*(requirements|constraints).*\.(txt|in)|.*(secret|credential|auth|job|config).*\.json"
)
# These are never looked into, which keeps a data set or an environment quick to send.
_OTHERS = re.compile(
    r"(?i)(.*/)?((site|dist)-packages|node_modules|lib/python3[.\d]*)/.*"
    r"|.*\.(py|pyc|so|jpe?g|png|gif|webp|bmp|tiff?|wav|flac|mp[34]|np[yz]|pth?|safetensors|parquet|arrow|whl)"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.{0,300}?[A-Za-z0-9+/]{40}.*?)-----END", re.S)
_VALUE = r"""[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,;}\]<]*))"""
_ASSIGNMENT = re.compile(rf"""(?<![\w.-])(?=([\w.-]{{1,100}})["']?[ \t]*[:=]{_VALUE})""")
# Kubernetes and Hadoop give a name and its value as two fields.
_PAIR = re.compile(rf"""name["']?[:>]\s*["']?([\w.-]{{1,100}})["']?(?:</name>|,)?\s*["'<]?value["']?[:>]{_VALUE}""")
_JOB_FILE = re.compile(r"""\b(secrets|data_stores|auth|stringData)["']?\s*:|\bkind["']?\s*:\s*["']?Secret\b""")


def is_worth_reading(name: str, size: int) -> bool:
    return 0 < size <= MAX_BYTES and not _OTHERS.fullmatch(name)


def holds_secret(name: str, data: bytes) -> bool:
    if DOTENV.fullmatch(PurePosixPath(name).name) or _CREDENTIALS.fullmatch(name):
        return True
    # A script that looks for its own real folder would not find the project from behind a link.
    if name.endswith(".sh") and re.search(rb"realpath|readlink", data):
        return False
    return next(_values(name, data), None) is not None


def masked_values(name: str, data: bytes) -> list[str]:
    """Return what a log must not show of a secret file. A .env file also has plain settings, which it may show."""
    found = set(_values(name, data, is_settings=True))
    if DOTENV.fullmatch(PurePosixPath(name).name):  # Here a value without quotes runs to the end of its line.
        lines = re.findall(r"""(?m)^(?:export )?(\w+) *= *([^\s"'].*?)(?: #.*)?\s*$""", decode(data))
        found.update(value for variable, value in lines if looks_secret(variable, value))
    if _CREDENTIALS.fullmatch(name):
        found.update(re.findall(r"""(?:password\s+|"(?:key|auth)":\s*")([^\s"]+)""", decode(data)))
    return sorted(value for value in found if len(value) >= MIN_MASKED and value.replace("\n", "").isprintable())


def without_url_passwords(data: bytes) -> bytes:
    text = decode(data)
    return cleaned.encode() if (cleaned := re.sub(URL_PASSWORD, "", text)) != text else data


def _values(name: str, data: bytes, is_settings: bool = False) -> Iterator[str]:
    path = PurePosixPath(name)
    is_settings = is_settings or bool(_SETTINGS.fullmatch(path.name)) or path.parent.name == "requirements"
    # A job file may have any name. Its first bytes keep this from decoding every file.
    is_job = bool(re.search(rb"protocolVersion|taskRoles|data_stores|\bsecrets\W{0,2}:\s*[^\s\d]", data[:4096]))
    if not (is_settings or is_job or len(data) < 4096 or b"PRIVATE KEY" in data):
        return
    text = decode(data)
    for key in _PRIVATE_KEY.finditer(text) if "PRIVATE KEY" in text else ():
        yield from re.findall(r"[A-Za-z0-9+/=]{20,}", key[1].replace("\\n", "\n"))
    if path.suffix in ("", ".txt", ".key", ".token") and len(data) < 4096:
        yield from re.findall(KNOWN_TOKEN, text)
    if not is_settings and not (is_job and path.suffix not in (".md", ".rst", ".html", ".ipynb", ".js", ".ts")):
        return
    if "://" in text and "@" in text:
        yield from re.findall(URL_PASSWORD, text)
    if path.suffix != ".lock" and re.search("(?i)pass|pwd|secret|key|token|hf_|gh[pousr]_|sk-", text):
        yield from re.findall(KNOWN_TOKEN, text)
        for setting, *spellings in (*_ASSIGNMENT.findall(text), *_PAIR.findall(text)):
            value = "".join(spellings)
            is_plain = "://" not in value and not value.startswith(("{", "[", "<%", "$(", "${"))
            if is_plain and (looks_secret(setting, value) or (setting == "client-key-data" and value)):
                yield value
    if _JOB_FILE.search(text):
        yield from _declared(text)


def _declared(text: str) -> Iterator[str]:
    """Yield the values under `secrets` at any depth, whatever their names, and those of a Kubernetes Secret."""
    import yaml

    seen: set[int] = set()

    def visit(node: object, is_secret: bool) -> Iterator[str]:
        if isinstance(node, str):
            yield from [node] if is_secret and node not in ("", "~", "null") and not node.startswith("${{") else []
        elif isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                of_a_secret = key in ("data", "stringData") and isinstance(node, dict) and node.get("kind") == "Secret"
                yield from visit(child, is_secret or of_a_secret or (key == "secrets" and isinstance(child, dict)))

    try:
        # JSON may be indented with tabs, and text from a web page with no-break spaces.
        documents = list(yaml.load_all(re.sub("[\t\xa0]", " ", text).replace("\ufeff", ""), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        # A file with a slip in it still holds its secrets.
        yield from re.findall(r"(?m)^ *secrets:\s+[\w.-]+:[ \t]*(\S.*)", text)
        return
    with suppress(RecursionError):
        yield from visit(documents, False)
