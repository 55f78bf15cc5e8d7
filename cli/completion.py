"""`covey completion`."""

from typing import Literal

from .main import _build  # pyright: ignore[reportPrivateUsage]


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a shell's completion script.

    bash: `covey completion bash > ~/.local/share/bash-completion/completions/covey`

    zsh: `covey completion zsh > ~/.zfunc/_covey`, with `~/.zfunc` on `fpath`

    fish: `covey completion fish > ~/.config/fish/completions/covey.fish`

    Parameters
    ----------
    shell
        The shell that will read it.
    """
    print(_build().generate_completion(prog_name="covey", shell=shell))
