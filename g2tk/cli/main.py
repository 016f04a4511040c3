"""The `g2tk` command. A subcommand's code is imported only when it is called."""

import errno
import os
import signal
import sys
from importlib import import_module

import click

from g2tk.cli.paths import ignore_broken_pipe
from g2tk.errors import Error, is_out_of_memory
from g2tk.version import __version__

# The summaries are here so that `g2tk --help` imports no command.
COMMANDS = {
    "fetch": "Download a public corpus as line-aligned files.",
    "import": "Make line-aligned files from ELAN files or tables.",
    "clean": "Drop empty, length-mismatched and duplicate pairs.",
    "split": "Split a corpus into train, dev and test.",
    "stats": "Count a corpus's words, and the overlap of its splits.",
    "normalize": "Make spelling and gloss conventions uniform.",
    "tokenize": "Split punctuation from words.",
    "detokenize": "Join punctuation to words.",
    "lemmatize": "Reduce words to their dictionary forms.",
    "bpe": "Learn, apply and undo subword-nmt's subwords.",
    "augment": "Make synthetic training data.",
    "train": "Train a model on a parallel corpus.",
    "decode": "Translate with a trained model.",
    "rescore": "Give a model's log-probability for translations.",
    "info": "Describe a trained model.",
    "score": "Score translations against references.",
    "bootstrap": "Test whether systems differ significantly.",
    "report": "Write an HTML page on where systems fail.",
    "assess": "Have people rate translations, and analyse the ratings.",
}
_HINTS_BY_ERRNO = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), ". Free some space, and run the same command again."),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), ". Change its permissions, or choose another path."),
}
_OUT_OF_MEMORY_HINTS = {
    "train": "Run it again with a lower --mini-batch-words, which resumes; or train a smaller model.",
    **dict.fromkeys(("decode", "rescore", "augment"), "Run it again with a lower --mini-batch."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"g2tk.cli.{cmd_name}").command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group("g2tk", _LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="g2tk")
def cli() -> None:
    """Translate between sign-language glosses and spoken-language text.

    Glosses are a written aid, not sign language. g2tk replaces no interpreter.

    \b
    Example:
      g2tk fetch demo --out data
      g2tk train -t data/train.gloss data/train.text \\
          --valid-sets data/dev.gloss data/dev.text -m model --max-time 1m
      g2tk decode -m model < data/test.gloss | g2tk score --ref data/test.text
    """


def _print_error(message: str, exit_code: int) -> int:
    click.echo(f"g2tk: error: {message}", err=True)
    return exit_code


def _run_command() -> int:
    try:
        with cli.make_context("g2tk", sys.argv[1:]) as context:
            return cli.invoke(context) or 0
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "g2tk"
        return _print_error(f"{' '.join(error.format_message().split())}\nSee `{command} --help`.", error.exit_code)
    except Error as error:
        return _print_error(str(error), error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit would flush to it again.
        return 0
    except OSError as error:
        hint = _HINTS_BY_ERRNO.get(error.errno or 0, "")
        return _print_error(f"{error.filename or 'input or output'}: {error.strerror or error}{hint}", 1)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        hint = _OUT_OF_MEMORY_HINTS.get(context.invoked_subcommand or "", "Divide the input into smaller files.")
        return _print_error(f"out of {'GPU ' if 'CUDA' in str(error) else ''}memory. {hint}", 1)


def main() -> None:
    if "_G2TK_COMPLETE" in os.environ:
        cli.main(prog_name="g2tk")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads would slow every start.
    if sys.stderr:  # A closed log must not stop the work.
        sys.stderr = ignore_broken_pipe(sys.stderr)
    sys.exit(_run_command())
