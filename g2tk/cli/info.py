import click

from g2tk.cli import options
from g2tk.io import write_lines


@click.command()
@click.argument("model", type=options.DIRECTORY, metavar="DIR")
@options.add_format_option()
def command(model: str, output_format: str) -> None:
    """Describe the model in DIR: its size, data, dev score and settings.

    \b
    Example:
      g2tk info model --format json
    """
    from g2tk.storage.model_directory import ModelDirectory

    report = ModelDirectory(model).build_report()
    if output_format == "json":
        options.print_json(report)
    else:
        import yaml

        write_lines(yaml.safe_dump(report, sort_keys=False).splitlines())
