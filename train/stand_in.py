"""A model with Qwen3's architecture and chat template but random weights, for when its weights are unavailable."""

from importlib import resources
from pathlib import Path

from pipeline.errors import PeripheralError
from pipeline.models.huggingface import load_tokenizer

# This tokenizer has Qwen3's turn markers, and llama.cpp's converter supports it.
_TOKENIZER_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DIMENSION_NAMES = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
# Values of `_DIMENSION_NAMES`. "tiny" has the minimum width that Q4_K can quantise, and "full" matches Qwen3-8B.
MODEL_SHAPES = {"tiny": (256, 256, 2, 2, 1), "full": (4096, 12288, 36, 32, 8)}
_FULL_VOCABULARY_SIZE = 151_936


def write_stand_in_model(output_directory: Path, shape: str) -> None:
    import torch
    from transformers import AutoModelForCausalLM, Qwen3Config

    if output_directory.exists() and any(output_directory.iterdir()):
        raise PeripheralError(f"the output directory {output_directory} is not empty")
    tokenizer = load_tokenizer(_TOKENIZER_MODEL)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = (resources.files("trl") / "chat_templates" / "qwen3.jinja").read_text("utf-8")
    config = Qwen3Config(
        **dict(zip(_DIMENSION_NAMES, MODEL_SHAPES[shape], strict=True)),
        vocab_size=_FULL_VOCABULARY_SIZE if shape == "full" else len(tokenizer),
        head_dim=128,
        max_position_embeddings=40_960,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(output_directory, max_shard_size="4GB")
    tokenizer.save_pretrained(output_directory)
