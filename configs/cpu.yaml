# A complete fine-tune of a small model on two CPU cores.
data:
  counts: {eval: 3800, route: 400, gate: 2000}
  validation_share: 0.03
  test_share: 0.1
training:
  base: HuggingFaceTB/SmolLM2-135M-Instruct
  base_licence: Apache-2.0
  # Training time is the constraint, so these settings raise the number of verdicts trained on per minute:
  # adapters on the top 18 of 30 layers, few full replies, and batches that fit in the CPU cache.
  frozen_layers: 12
  full_reply_share: 0.1
  batch_size: 4
  accumulation: 2
  learning_rate: 7.0e-4
  max_tokens: 448
  checkpoint_steps: 160
  validation_cases: 50
export:
  name: peripheral-135m
  reply_cases: 30
bench_limit: 100
