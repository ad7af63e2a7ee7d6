"""`python -m export`: converts an adapter to a GGUF, evaluates it and publishes it."""

import re
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from configs.profile import Quantization
from configs.run import Run, StageParser, require_extras
from export.benchmark import benchmark_model, build_benchmark_arguments
from export.compare import compare_models, save_results
from export.convert import write_gguf
from export.merge import write_merged_model
from export.stage import export_model
from pipeline.cli.arguments import run_command
from pipeline.errors import PeripheralError


def run_export(arguments: Namespace) -> None:
    """Merge the adapter, convert, quantise and check the result (the default command)."""
    run = Run(arguments.profile)
    if arguments.dry_run:
        print(f"export: merge into {run.profile.training.base}, convert, quantise, compare with the merged model")
        print(f"  writes {run.gguf_file}, a Modelfile and a model card")
        return
    require_extras("exporting", "train", "gguf")
    with run.acquire_lock():
        export_model(run)


def quantize_model(arguments: Namespace) -> None:
    """Quantise a Hugging Face model without an adapter."""
    output_file: Path = arguments.file
    if output_file.suffix != ".gguf" or output_file.exists():
        raise PeripheralError(f"the output file {output_file} must not exist and must have the extension .gguf")
    require_extras("exporting", "train", "gguf")
    output_file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output_file.parent, prefix=".converting-") as weights_directory:
        write_merged_model(arguments.model, None, Path(weights_directory))
        write_gguf(Path(weights_directory), output_file, arguments.to)
    print(f"Wrote {output_file}")


def run_comparison(arguments: Namespace) -> None:
    """Score the base, the fine-tuned and the quantised model on the test split."""
    run = Run(arguments.profile)
    if arguments.dry_run:
        print(f"compare: {run.profile.training.base}, {run.merged_directory} and {run.gguf_file} on the test split")
        return
    require_extras("comparing", "train", "gguf")
    with run.acquire_lock():
        compare_models(run)
        if arguments.save:
            save_results(run, arguments.save)


def run_benchmark(arguments: Namespace) -> None:
    """Run KMA-Bench on the exported GGUF, and add the scores to its card."""
    run = Run(arguments.profile)
    if arguments.dry_run:
        print("bench: python -m bench", *build_benchmark_arguments(run))
        return
    with run.acquire_lock():
        benchmark_model(run)


def stage_and_upload(arguments: Namespace) -> None:
    """Stage the model and the public data, and list the files."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", arguments.repo or "", re.ASCII):
        raise PeripheralError("--repo must have the format user/name (REPO= with make)")
    run = Run(arguments.profile)
    if arguments.dry_run:
        gguf_name = run.gguf_file.name
        print(f"publish: stage {gguf_name}, its Modelfile and card, the public rows and the public benchmark split")
        print(f"  {'uploads' if arguments.upload else 'does not upload'} to {arguments.repo}")
        return

    from export.publish import publish_run

    with run.acquire_lock():
        publish_run(run, arguments.repo, arguments.upload)


def main() -> None:
    parser = StageParser("export", "Convert a fine-tuned model to GGUF, evaluate it and publish it.")
    parser.add_command("run", run_export, dry_run=True)
    quantize_parser = parser.add_command("quantise", quantize_model, profile=False)
    quantize_parser.add_argument("model", help="Hugging Face model name or local directory")
    quantize_parser.add_argument("file", type=Path, help="output .gguf file")
    quantize_parser.add_argument("--to", choices=get_args(Quantization), default="Q4_K_M")
    compare_parser = parser.add_command("compare", run_comparison, dry_run=True)
    compare_parser.add_argument(
        "--save", type=Path, metavar="DIR", help="also copy the results to DIR for the notebook"
    )
    parser.add_command("bench", run_benchmark, dry_run=True)
    publish_parser = parser.add_command("publish", stage_and_upload, dry_run=True)
    publish_parser.add_argument("--repo", help="user/name on Hugging Face")
    publish_parser.add_argument("--upload", action="store_true", help="upload the files (default: only stage them)")
    run_command(parser, lambda arguments: arguments.action(arguments))


if __name__ == "__main__":
    main()
