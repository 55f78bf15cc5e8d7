"""`covey completion`."""

import re
from typing import Literal

from covey.cli.main import _build  # pyright: ignore[reportPrivateUsage]

# A flag that takes a file takes `-` too, so it is text to the parser, which then offers nothing.
_OFFER_FILES = {
    "bash": (
        r"(?m)^( *(?:-f|--file|--from-file)\)\n *COMPREPLY=\(\))$",
        r"\1; compopt -o filenames 2>/dev/null;"
        r' while IFS= read -r _x; do COMPREPLY+=("$_x"); done < <(compgen -f -- "$cur")',
    ),
    "zsh": (r"(\]:(?:f|file|from-file))'", r"\1:_files'"),
    "fish": (r"( -l (?:from-)?file -r| -s f -r)", r"\1 -F"),
}


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a shell's completion script.

    bash: `covey completion bash > ~/.local/share/bash-completion/completions/covey`

    zsh: `covey completion zsh > ~/.zfunc/_covey`, with `~/.zfunc` on `fpath`

    fish: `covey completion fish > ~/.config/fish/completions/covey.fish`

    Args:
        shell: The shell that will read it.
    """
    script = _build().generate_completion(prog_name="covey", shell=shell)
    print(re.sub(*_OFFER_FILES[shell], script))
