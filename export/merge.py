"""Writes a base model with its adapter merged in, as the Hugging Face directory that the GGUF converter reads."""

from pathlib import Path

from export.chat_template import build_non_thinking_template
from pipeline.models.huggingface import build_chat_format, load_pretrained, load_tokenizer


def write_merged_model(base_model: str, adapter_directory: Path | None, output_directory: Path) -> None:
    """Merges into the unquantised `base_model` on the CPU, because merging into 4-bit weights would round twice."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    model = load_pretrained(AutoModelForCausalLM, base_model, dtype="auto")
    tokenizer = load_tokenizer(base_model)
    if adapter_directory:
        model = PeftModel.from_pretrained(model, adapter_directory, torch_device="cpu").merge_and_unload()
        if "enable_thinking" in tokenizer.get_chat_template():
            tokenizer.chat_template = build_non_thinking_template(build_chat_format(tokenizer))
    model.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)
