"""`python -m datagen`: generates datasets from a knowledge base."""

from argparse import Namespace
from pathlib import Path

from pydantic import RootModel

from configs import profile
from configs.run import Run, StageParser, require_extras, write_json
from datagen.audit import PROMPT_VARIANTS, audit_prompts, format_audit
from datagen.dataset import sample_evenly
from datagen.labeller import Labeller
from datagen.pilot import check_server
from datagen.stage import build_run_examples, generate_datasets
from pipeline.cli import arguments
from pipeline.errors import PeripheralError
from pipeline.models.spec import parse_model
from pipeline.models.tasks import TASKS
from pipeline.storage.typed_yaml import load_yaml


def make_datasets(arguments: Namespace) -> None:
    """Build, split, label and write the datasets (the default command)."""
    run = Run(arguments.profile)
    settings = _resolve_labeller_settings(run, arguments, run.profile.labeller.required)
    if arguments.dry_run:
        print(_format_plan(run, arguments.kb, settings))
        return
    with run.acquire_lock():
        generate_datasets(run, arguments.kb, _create_labeller(run, settings, arguments.ray) if settings.model else None)


def compare_prompt_variants(arguments: Namespace) -> None:
    """Compare prompt variants on one sample: match rate by category, and a confusion matrix."""
    run = Run(arguments.profile)
    settings = _resolve_labeller_settings(run, arguments, is_required=True)
    custom_variants = (
        load_yaml(arguments.wordings, RootModel[dict[str, dict[str, str]]]).root if arguments.wordings else {}
    )
    if unknown_tasks := {task for variant in custom_variants.values() for task in variant} - set(TASKS):
        raise PeripheralError(
            f"{arguments.wordings}: unknown task {min(unknown_tasks)!r}; the tasks are {', '.join(TASKS)}"
        )
    with run.acquire_lock():
        labeller = _create_labeller(run, settings, arguments.ray)
        sample = sample_evenly(build_run_examples(run, arguments.kb), arguments.sample or settings.pilot)
        check_server(labeller.client, sample)
        table = audit_prompts(labeller, sample, {**PROMPT_VARIANTS, **custom_variants})
        audit_file = run.directory / "audit.json"
        model_name = parse_model(str(settings.model)).public_name
        write_json(audit_file, {"labeller": model_name, "outcomes": table.to_dict("records")})
    print(format_audit(table), f"Wrote {audit_file}", sep="\n\n")


def _resolve_labeller_settings(run: Run, arguments: Namespace, is_required: bool) -> profile.LabellerSettings:
    settings = run.profile.labeller.model_copy(update={"model": arguments.labeller or run.profile.labeller.model})
    if (is_required or arguments.ray) and not settings.model:
        raise PeripheralError("this command needs a labeller: pass --labeller URL#NAME (LABELLER= with make)")
    return settings


def _create_labeller(run: Run, settings: profile.LabellerSettings, ray_address: str | None) -> Labeller:
    if ray_address:
        require_extras("labelling on Ray", "ray")
    return Labeller(settings, run.directory / "labels.sqlite", ray_address)


def _format_plan(run: Run, kb_directories: list[Path], settings: profile.LabellerSettings) -> str:
    data_settings = run.profile.data
    counts = ", ".join(f"{count} {task}" for task, count in data_settings.counts.items())
    labeller_summary = (
        f"{settings.model}, {settings.concurrency} requests at once, {settings.thinking_tokens} thinking tokens; "
        f"a pilot of {settings.pilot} must match {settings.min_match:.0%}"
    )
    return (
        f"datagen: {counts} examples from {', '.join(map(str, kb_directories)) or 'the bundled bases'}\n"
        f"  held out by page: {data_settings.validation_share:.0%} validation, {data_settings.test_share:.0%} test\n"
        f"  labeller: {labeller_summary if settings.model else 'none'}\n"
        f"  writes {run.data.directory}"
    )


def main() -> None:
    parser = StageParser("datagen", "Make labelled datasets from a knowledge base.")
    run_parser = parser.add_command("run", make_datasets, dry_run=True)
    audit_parser = parser.add_command("audit", compare_prompt_variants)
    for subparser in (run_parser, audit_parser):
        subparser.add_argument("--kb", type=Path, action="append", default=[], help="a Markdown directory; repeatable")
        subparser.add_argument("--labeller", metavar="MODEL", help="overrides the profile's labeller, e.g. URL#NAME")
        subparser.add_argument("--ray", metavar="ADDRESS", help="label on Ray Data: an address, 'auto' or 'local'")
    audit_parser.add_argument(
        "--sample", type=arguments.parse_positive_int, help="number of examples (default: the pilot size)"
    )
    audit_parser.add_argument(
        "--wordings", type=Path, help="a YAML file of prompt variants: {name: {task: instructions}}"
    )
    arguments.run_command(parser, lambda arguments: arguments.action(arguments))


if __name__ == "__main__":
    main()
