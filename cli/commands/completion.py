"""`tickwheel completion`: the script that makes a shell complete commands, flags and job names."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script for Tab completion.

    \b
    bash: add to ~/.bashrc:  eval "$(tickwheel completion bash)"
    zsh:  add to ~/.zshrc:   eval "$(tickwheel completion zsh)"
    fish: tickwheel completion fish > ~/.config/fish/completions/tickwheel.fish
    """
    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(context.find_root().command, {}, "tickwheel", "_TICKWHEEL_COMPLETE").source())
