"""Fail if a wheel lacks a tracked file of the source folders, as when a package is not listed."""

import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

project = tomllib.loads(Path("pyproject.toml").read_text())
folders = project["tool"]["setuptools"]["package-dir"].values()
tracked = subprocess.check_output(["git", "ls-files", *folders], text=True).splitlines()
with ZipFile(sys.argv[1]) as wheel:
    packed = set(wheel.namelist())
if missing := [path for path in tracked if f"covey/{path}" not in packed]:
    sys.exit(f"The wheel lacks {', '.join(missing)}. See [tool.setuptools] in pyproject.toml.")
print(f"The wheel holds all {len(tracked)} source files.")
