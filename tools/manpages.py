"""Generate the man pages in man/ from the click commands: python tools/manpages.py"""

import re
from collections.abc import Iterator
from inspect import cleandoc
from pathlib import Path

import click

from g2tk import __version__
from g2tk.cli.main import cli

MAN_DIRECTORY = Path(__file__).resolve().parent.parent / "man"
_MAX_SUMMARY_LENGTH = 100


def _escape_roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", r"\(ga")
    text = re.sub(r"[^\0-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)
    return re.sub(r"(?m)^\.", r"\&.", text)


def _format_definition_list(title: str, definitions: list[tuple[str, str]]) -> list[str]:
    if not definitions:
        return []
    entries = [f".TP\n\\fB{_escape_roff(term)}\\fR\n{_escape_roff(text)}" for term, text in definitions]
    return [f".SH {title}", *entries]


def _get_page_name(context: click.Context) -> str:
    return context.command_path.replace(" ", "-")


def _get_summary(context: click.Context) -> str:
    return context.command.get_short_help_str(_MAX_SUMMARY_LENGTH)


def _make_subcommand_contexts(context: click.Context) -> list[click.Context]:
    if not isinstance(context.command, click.Group):
        return []
    subcommand_contexts = []
    for name in context.command.list_commands(context):
        subcommand = context.command.get_command(context, name)
        assert subcommand
        subcommand_contexts.append(click.Context(subcommand, context, name))
    return subcommand_contexts


def _format_page(context: click.Context, subcommand_contexts: list[click.Context]) -> str:
    command = context.command
    page_name = _get_page_name(context)
    description, example = cleandoc(command.help or "").split("\n\n\b\nExample:\n")
    usage = " ".join(command.collect_usage_pieces(context))
    help_records = [parameter.get_help_record(context) for parameter in command.get_params(context)]
    options = [record for record in help_records if record]
    subcommands = [(str(child.info_name), _get_summary(child)) for child in subcommand_contexts]
    related_pages = [_get_page_name(related) for related in [context.parent, *subcommand_contexts] if related]
    sections = [
        f'.TH {page_name.upper()} 1 "" "g2tk {__version__}" "g2tk manual"',
        f".SH NAME\n{_escape_roff(page_name)} \\- {_escape_roff(_get_summary(context))}",
        f".SH SYNOPSIS\n.B {context.command_path}\n{_escape_roff(usage)}",
        ".SH DESCRIPTION\n" + _escape_roff(description).replace("\n\n", "\n.PP\n"),
        *_format_definition_list("OPTIONS", options),
        *_format_definition_list("COMMANDS", subcommands),
        f".SH EXAMPLE\n.nf\n{_escape_roff(example)}\n.fi",
        ".SH EXIT STATUS\n0 on success, 1 for bad data, 2 for bad usage.",
        ".SH SEE ALSO\n" + ", ".join(f"\\fB{_escape_roff(name)}\\fR(1)" for name in related_pages),
    ]
    return "\n".join(sections) + "\n"


def iter_pages(context: click.Context | None = None) -> Iterator[tuple[str, str]]:
    """Yield the file name and roff source of the man page for `context`'s command and for each of its subcommands.

    `context` defaults to that of the top-level `g2tk` command.
    """
    context = context or click.Context(cli, info_name="g2tk", **cli.context_settings)
    subcommand_contexts = _make_subcommand_contexts(context)
    yield f"{_get_page_name(context)}.1", _format_page(context, subcommand_contexts)
    for subcommand_context in subcommand_contexts:
        yield from iter_pages(subcommand_context)


def main() -> None:
    MAN_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for stale_path in MAN_DIRECTORY.glob("*.1"):
        stale_path.unlink()
    for file_name, roff_source in iter_pages():
        (MAN_DIRECTORY / file_name).write_text(roff_source, encoding="utf-8")


if __name__ == "__main__":
    main()
