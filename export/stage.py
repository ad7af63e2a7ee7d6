"""`make export`: merges, converts and quantises the model, and verifies that the GGUF loads and generates replies."""

import json
import shutil
import sys
from typing import Any

from configs.run import Run, compute_fingerprint
from datagen.dataset import read_split, sample_per_task
from datagen.example import Example
from export.card import write_model_card
from export.convert import write_gguf
from export.merge import write_merged_model
from export.predict import has_verdict, predict_full_reply, predict_verdicts
from pipeline.errors import PeripheralError
from pipeline.models.backend import Message
from pipeline.models.chat import ChatFormat
from pipeline.models.context import MAX_CONTEXT_TOKENS
from pipeline.models.gguf import GgufBackend
from pipeline.models.huggingface import HuggingFaceBackend
from pipeline.models.spec import parse_model
from train.stage import fingerprint_training_inputs

# An 8B model on a CPU is slow, and these commands are not interactive.
TIMEOUT_SECONDS = 900
# Increment this when the same adapter is exported differently, so that earlier exports are out of date.
_FORMAT_VERSION = 2


def fingerprint_export_inputs(run: Run) -> str:
    """Raises PeripheralError unless the adapter was trained on the current datasets and settings.

    Other training data may have included this test split, or a private base that the current datasets do not record.
    """
    training_record = run.training.load_record()
    if training_record["inputs"] != fingerprint_training_inputs(run):
        raise PeripheralError("the datasets or the profile changed since training: run `make train` first")
    settings = run.profile.export.model_dump(exclude={"reply_cases"})
    return compute_fingerprint(
        training_record["weights"], settings, read_split(run.data.directory, "test"), _FORMAT_VERSION
    )


def require_export(run: Run) -> str:
    input_fingerprint = fingerprint_export_inputs(run)
    if run.export.load_record()["inputs"] != input_fingerprint or not run.gguf_file.exists():
        raise PeripheralError(f"{run.gguf_file} is missing or out of date: run `make export` first")
    return input_fingerprint


def export_model(run: Run) -> None:
    input_fingerprint = fingerprint_export_inputs(run)
    if run.export.is_up_to_date(input_fingerprint):
        return
    settings = run.profile.export
    test_examples = read_split(run.data.directory, "test")
    run.export.begin_writing()
    print("Merging the adapter", file=sys.stderr)
    shutil.rmtree(run.merged_directory, ignore_errors=True)
    write_merged_model(run.profile.training.base, run.adapter_directory, run.merged_directory)
    print(f"Converting, and quantising to {settings.quantisation}", file=sys.stderr)
    write_gguf(run.merged_directory, run.gguf_file, settings.quantisation)
    print(f"Wrote {run.gguf_file} ({run.gguf_file.stat().st_size / 1e6:.0f} MB)")
    cases = sample_per_task(filter(has_verdict, test_examples), settings.agreement_cases)
    merged_spec = parse_model(str(run.merged_directory))
    merged_verdicts = predict_verdicts(HuggingFaceBackend(merged_spec, TIMEOUT_SECONDS), cases, "merged")
    gguf_backend = GgufBackend(parse_model(str(run.gguf_file)), TIMEOUT_SECONDS)
    _print_reply_per_task(gguf_backend, test_examples)
    gguf_verdicts = predict_verdicts(gguf_backend, cases, "quantised")
    agreement_count = int((merged_verdicts["given"] == gguf_verdicts["given"]).sum())
    print(f"The GGUF gives the merged model's verdict on {agreement_count} of {len(cases)} test cases")
    modelfile = run.export.directory / "Modelfile"
    modelfile.write_text(_render_modelfile(run.gguf_file.name, gguf_backend.engine.chat_format), "utf-8")
    results: dict[str, Any] = {"agreement": {"same": agreement_count, "cases": len(cases)}}
    card_file = write_model_card(run, {"inputs": input_fingerprint, **results})
    run.export.write_record(input_fingerprint, [run.gguf_file, run.merged_directory, modelfile, card_file], **results)
    print(f"Wrote {modelfile} and {card_file}")


def _print_reply_per_task(backend: GgufBackend, examples: list[Example]) -> None:
    for example in sample_per_task(examples, 1):
        reply = predict_full_reply(backend, example)
        print(f"[{example.task.upper()}] {json.dumps(reply, ensure_ascii=False) if reply else 'unreadable reply'}")


def _render_modelfile(gguf_name: str, chat_format: ChatFormat) -> str:
    """The Ollama template is the training prompt, with Ollama's variables as the system and user messages."""
    prompt = chat_format.render_prompt(
        [Message(role="system", content="{{ .System }}"), Message(role="user", content="{{ .Prompt }}")]
    )
    return (
        f"FROM ./{gguf_name}\n"
        f'TEMPLATE """{prompt}{{{{ .Response }}}}{chat_format.eos_token}\n"""\n'
        f'PARAMETER stop "{chat_format.eos_token}"\n'
        "PARAMETER temperature 0\n"
        "PARAMETER repeat_penalty 1\n"
        f"PARAMETER num_ctx {MAX_CONTEXT_TOKENS}\n"
    )
