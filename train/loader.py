"""Loads the base model with LoRA adapters. This is the only code that differs between Unsloth and peft."""

import os
from importlib import import_module, util
from typing import Any

import torch

from configs.profile import TrainingSettings
from pipeline.errors import PeripheralError
from pipeline.models.huggingface import load_pretrained, select_dtype

_LORA_TARGET_MODULES = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def choose_loader() -> str:
    """Must be called before transformers, peft or trl is imported, because importing Unsloth patches them."""
    if not (torch.cuda.is_available() and util.find_spec("unsloth")):
        return "peft"
    os.environ.setdefault("UNSLOTH_DISABLE_STATISTICS", "1")
    import_module("unsloth")
    return "unsloth"


def load_with_adapters(loader: str, settings: TrainingSettings, seed: int) -> Any:
    from transformers import AutoConfig

    lora_options = {"r": settings.lora_rank, "lora_alpha": settings.lora_alpha, "target_modules": _LORA_TARGET_MODULES}
    if settings.frozen_layers:
        layer_count = load_pretrained(AutoConfig, settings.base).num_hidden_layers
        if settings.frozen_layers >= layer_count:
            raise PeripheralError(
                f"training.frozen_layers is {settings.frozen_layers}, but the model has only {layer_count} layers"
            )
        lora_options["layers_to_transform"] = list(range(settings.frozen_layers, layer_count))
    device_map = {"": int(os.environ.get("LOCAL_RANK", 0)) if torch.cuda.is_available() else "cpu"}
    torch.manual_seed(seed)
    return {"unsloth": _load_with_unsloth, "peft": _load_with_peft}[loader](settings, lora_options, device_map, seed)


def _load_with_unsloth(
    settings: TrainingSettings, lora_options: dict[str, Any], device_map: dict[str, Any], seed: int
) -> Any:
    from unsloth import FastLanguageModel

    model, _ = FastLanguageModel.from_pretrained(
        settings.base,
        max_seq_length=settings.max_tokens,
        load_in_4bit=settings.load_in_4bit,
        device_map=device_map,
        # Otherwise Unsloth loads its own copy of the model, and export would merge into different weights.
        use_exact_model_name=True,
    )
    checkpointing = settings.gradient_checkpointing and "unsloth"
    return FastLanguageModel.get_peft_model(
        model, **lora_options, use_gradient_checkpointing=checkpointing, random_state=seed
    )


def _load_with_peft(
    settings: TrainingSettings, lora_options: dict[str, Any], device_map: dict[str, Any], seed: int
) -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    dtype = select_dtype()
    model_options: dict[str, Any] = {"dtype": dtype, "device_map": device_map}
    if settings.load_in_4bit:
        model_options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
        )
    if not torch.cuda.is_available():
        model_options["attn_implementation"] = "eager"  # On a CPU, the fused kernel has a slower backward pass.
    model = load_pretrained(AutoModelForCausalLM, settings.base, **model_options)
    return get_peft_model(model, LoraConfig(**lora_options, task_type="CAUSAL_LM"))
