"""`python -m train`: fine-tunes a model with LoRA or QLoRA."""

from argparse import Namespace
from pathlib import Path

from configs.run import Run, StageParser, require_extras, write_json
from configs.run_metadata import collect_run_metadata
from pipeline.cli.arguments import parse_positive_int, run_command
from train.gpu import free_gpu_memory
from train.stage import fine_tune_model
from train.stand_in import MODEL_SHAPES, write_stand_in_model


def run_training(arguments: Namespace) -> None:
    """Fine-tune the profile's base model on its datasets (the default command)."""
    run = Run(arguments.profile)
    if arguments.dry_run:
        print(_format_plan(run))
        return
    require_extras("training", "train")
    with run.acquire_lock():
        fine_tune_model(run)


def compare_speed(arguments: Namespace) -> None:
    """Measure examples per second and peak GPU memory, against the stock recipe."""
    run = Run(arguments.profile)
    require_extras("training", "train")
    run.data.load_record()
    free_gpu_memory(run.profile.training.gpu_gib, None)

    from train.speed import measure_speed

    result = measure_speed(run, arguments.base, arguments.examples, arguments.memory_limit)
    write_json(run.directory / "speed.json", result | {"origin": collect_run_metadata()})
    print(f"{result['device']}, {result['loader']}")
    for unit in ("examples", "tokens"):
        profile_rate, stock_rate = (result[recipe][f"{unit}_per_second"] for recipe in ("ours", "stock"))
        print(f"{profile_rate:.1f} {unit} per second, stock {stock_rate:.1f}: {profile_rate / stock_rate:.1f}x")
    if longest_batch_gib := result["longest_batch"]["peak_gib"]:
        peak_gib = result["ours"]["peak_gib"]
        print(f"Peak GPU memory: {peak_gib:.1f} GiB, and {longest_batch_gib:.1f} GiB on the longest batch allowed")


def create_stand_in_model(arguments: Namespace) -> None:
    """Write a Qwen3 model with random weights and a substitute tokenizer."""
    require_extras("a stand-in model", "train")
    write_stand_in_model(arguments.directory, arguments.shape)
    print(f"Wrote {arguments.directory}")


def _format_plan(run: Run) -> str:
    settings = run.profile.training
    return (
        f"train: {settings.base}, {'QLoRA (NF4)' if settings.load_in_4bit else 'LoRA'} of rank {settings.lora_rank}, "
        f"{f'on a GPU with {settings.gpu_gib:g} GiB free' if settings.gpu_gib else 'on a CPU or any GPU'}\n"
        f"  epochs {settings.epochs}, batch {settings.batch_size} x {settings.accumulation}, learning rate "
        f"{settings.learning_rate:g}, at most {settings.max_tokens} tokens an example\n"
        f"  writes {run.adapter_directory}, and a checkpoint every {settings.checkpoint_steps} steps"
    )


def main() -> None:
    parser = StageParser("train", "Fine-tune a language model as a judge.")
    parser.add_command("run", run_training, dry_run=True)
    speed_parser = parser.add_command("speed", compare_speed)
    speed_parser.add_argument("--base", help="model to use instead of the profile's training.base")
    speed_parser.add_argument(
        "--examples", type=parse_positive_int, default=256, help="examples per recipe (default: 256)"
    )
    speed_parser.add_argument(
        "--memory-limit", type=parse_positive_int, metavar="GIB", help="limit GPU memory to this many GiB"
    )
    stand_in_parser = parser.add_command("stand-in", create_stand_in_model, profile=False)
    stand_in_parser.add_argument("directory", type=Path)
    stand_in_parser.add_argument(
        "--shape", choices=MODEL_SHAPES, default="tiny", help="'full' has the dimensions of Qwen3-8B (16 GB)"
    )
    run_command(parser, lambda arguments: arguments.action(arguments))


if __name__ == "__main__":
    main()
