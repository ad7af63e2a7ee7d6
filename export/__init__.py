"""Exports a fine-tuned model to GGUF, writes its model card and publishes it to Hugging Face."""
