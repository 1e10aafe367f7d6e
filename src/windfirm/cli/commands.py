"""The commands and their options."""

import warnings
from collections.abc import Callable
from typing import Any

import click

from windfirm import __version__
from windfirm.cli.messages import say
from windfirm.cli.models import MODELS, parameters_as_set


class Program(click.Group):
    """Turns an error into one message and a warning into one line."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            plain = isinstance(error, ValueError | OSError | RuntimeError | MemoryError)
            message = str(error) if plain and str(error) else f"{type(error).__name__}: {error}"
            raise click.ClickException(message) from error


class TakesParameters(click.Command):
    """Reads an option that it does not know as a parameter of the estimator."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        takes_value = {n: not o.is_flag for o in options for n in (*o.opts, *o.secondary_opts)}
        return super().parse_args(ctx, parameters_as_set(args, takes_value))


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _columns(name: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, multiple=True, metavar="COLUMNS", help=f"{text} (a,b or repeated).")


def _reading(options: dict[str, Any]) -> Any:
    """Take the options about the data file out of a command's options."""
    from windfirm.data.tables.options import Options

    given = {name: options.pop(name) for name in Options.__annotations__ if name in options}
    given["delimiter"] = "\t" if given["delimiter"] in ("tab", r"\t") else given["delimiter"]
    return Options(**given, command_line=True)


reading_options = _together(
    click.option("--missing", multiple=True, metavar="CELL", help="A cell that marks a gap."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--date-format", metavar="FORMAT", help="How dates are written: '%d/%m/%y'."),
    click.option("--delimiter", metavar="CHARACTER", help="What separates cells, or 'tab'."),
    click.option("--skip", type=click.IntRange(0), metavar="LINES", help="Lines above the header."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="By default utf-8."),
)
scoring_options = _together(
    click.option("--weight", metavar="COLUMN", help="The rows' weights."),
    click.option("--group", metavar="COLUMN", help="Query ids, for NDCG and for splitting."),
    click.option("--k", type=click.IntRange(1), default=5, help="Positions in NDCG; 5."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
cluster_option = click.option(
    "--cluster", metavar="TARGET", help="'local', an address, a scheduler file or a YAML file."
)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="windfirm")
@click.option("--debug", is_flag=True, help="Show an error's traceback.")
def main(debug: bool) -> None:
    """Fit Theil-Sen lines, Earth splines and forests from a file, here or on a Dask cluster.

    \b
    Examples:
      windfirm fit earth houses.csv --target price --holdout 0.2 --out houses.wf
      windfirm predict houses.wf new.csv --keep id > prices.csv
      windfirm show houses.wf --plots pictures
    """


@main.command(cls=TakesParameters)
@click.argument("model", type=click.Choice(list(MODELS)), metavar="MODEL")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column to predict.")
@click.option("--out", required=True, metavar="FILE", help="Where to save the model.")
@click.option(
    "--task", type=click.Choice(["classify", "regress"]), help="If the target is unclear."
)
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="A model parameter.")
@_columns("--use", "The only features")
@_columns("--drop", "Columns that are not features")
@_columns("--text", "Columns to read as categories")
@click.option("--complete-rows", is_flag=True, help="Leave out rows with a gap in any feature.")
@scoring_options
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="First score a fit without this share of the rows.",
)
@click.option("--cv", type=click.IntRange(2), metavar="FOLDS", help="First cross-validate.")
@cluster_option
@click.option("--checkpoint", metavar="FOLDER", help="Keep finished work here, and resume from it.")
@reading_options
@json_option
def fit(**options: Any) -> None:
    """Fit MODEL to every row of DATA, and save it.

    MODEL is theil-sen, earth, random-forest or extra-trees. DATA is CSV, TSV, Parquet,
    Feather or SVMlight. Any parameter of the estimator is also an option: --max-degree 2
    means --set max_degree=2. The random state is 0 unless you set it.

    \b
    Examples:
      windfirm fit earth houses.csv --target price --max-degree 2 --cv 5 --out houses.wf
      windfirm fit extra-trees train.txt --n-estimators 500 --cluster local --out rank.wf
    """
    reading = _reading(options)
    from windfirm.cli.fitting import run_fit
    from windfirm.cli.training import Request

    run_fit(Request(**options), reading)


@main.command()
@click.argument("file")
@click.argument("data")
@click.option("--out", metavar="FILE", help="Write .csv, .tsv, .csv.gz or .parquet instead.")
@_columns("--keep", "Columns to copy as they were typed")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--raw", is_flag=True, help="Do not escape cells that look like formulas.")
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object a row.")
def predict(**options: Any) -> None:
    """Predict each row of DATA with the model in FILE, as CSV on standard output.

    \b
    Examples:
      windfirm predict houses.wf new.csv --keep id > prices.csv
      windfirm predict churn.wf customers.parquet --proba --out scores.parquet
    """
    reading = _reading(options)
    from windfirm.cli.predicting import run_predict

    run_predict(reading, **options)


@main.command()
@click.argument("file")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The true values.")
@scoring_options
@reading_options
@json_option
def score(**options: Any) -> None:
    """Score the model in FILE on DATA. Columns default to those named at the fit.

    \b
    Examples:
      windfirm score houses.wf sold.csv
      windfirm score rank.wf test.txt --k 10 --json
    """
    reading = _reading(options)
    from windfirm.cli.predicting import run_score

    run_score(reading, **options)


@main.command()
@click.argument("file")
@click.argument("data", required=False)
@click.option("--plots", metavar="FOLDER", help="Write pictures here; more of them with DATA.")
@click.option("--target", metavar="COLUMN", help="The true values in DATA.")
@reading_options
@json_option
def show(**options: Any) -> None:
    """Describe the model in FILE.

    \b
    Examples:
      windfirm show houses.wf
      windfirm show houses.wf sold.csv --plots pictures
    """
    reading = _reading(options)
    from windfirm.cli.showing import run_show

    run_show(reading, **options)


@main.command()
@cluster_option
@click.option("--workers", default=1, metavar="COUNT", help="Wait for this many workers; 1.")
@json_option
def check(**options: Any) -> None:
    """List a cluster's workers, or this machine, and compile the kernels there.

    \b
    Examples:
      windfirm check
      windfirm check --cluster slurm.yaml --workers 8
    """
    from windfirm.cli.checking import run_check

    run_check(**options)
