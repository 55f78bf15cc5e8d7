"""Writing Compose files for a test, and loading them."""

from pathlib import Path
from textwrap import dedent

from covey.compose.load.loader import load

OVERRIDE = "override.yaml"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(dedent(text).lstrip("\n"))


def load_files(files, environment=None, **options):
    """Write them to the current directory. Load compose.yaml, and override.yaml if it is one."""
    write_files(Path.cwd(), files)
    typed = [name for name in ("compose.yaml", OVERRIDE) if name in files]
    given = [(name, Path(name).read_bytes()) for name in typed]
    return load(given, environment=environment or {}, **options)


def load_texts(*texts, environment=None, **options):
    """Load files that name no others. They are called 1.yaml, 2.yaml and so on."""
    files = [(f"{n}.yaml", dedent(text).lstrip("\n").encode()) for n, text in enumerate(texts, 1)]
    return load(files, environment=environment or {}, env_files=["/dev/null"], **options)


def messages(problems):
    return [str(problem) for problem in problems]
