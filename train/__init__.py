"""Training: the QLoRA fine-tune, and the adapter and head of the default judge."""
