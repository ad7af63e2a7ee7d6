# Qwen3-8B with QLoRA on one 24 GB GPU, labelled by Qwen3-32B.
data:
  counts: {eval: 3000, route: 2000, gate: 2000, placement: 1200}
  validation_share: 0.05
  test_share: 0.1
labeller:
  # LM Studio's default address; LABELLER=URL#NAME selects another server.
  model: "http://localhost:1234/v1#qwen/qwen3-32b"
  required: true
  concurrency: 4
  thinking_tokens: 0
  pilot: 180
training:
  base: Qwen/Qwen3-8B
  base_licence: Apache-2.0
  load_in_4bit: true
  gpu_gib: 20
  learning_rate: 2.0e-4
  epochs: 2
  batch_size: 8
  accumulation: 2
  gradient_checkpointing: true
  max_tokens: 1536
  full_reply_share: 0.5
  checkpoint_steps: 100
export:
  name: peripheral-8b
