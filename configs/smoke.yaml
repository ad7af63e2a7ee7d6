# A smoke test for CI: runs every stage on a real model, with too few steps for it to learn.
data:
  counts: {eval: 48, route: 24, gate: 36, placement: 16}
  validation_share: 0.15
  test_share: 0.15
labeller:
  concurrency: 2
  pilot: 24
training:
  base: HuggingFaceTB/SmolLM2-135M-Instruct
  base_licence: Apache-2.0
  learning_rate: 1.0e-3
  batch_size: 4
  max_tokens: 384
  full_reply_share: 0.5
  validation_cases: 3
export:
  name: peripheral-smoke
  agreement_cases: 4
  reply_cases: 2
bench_limit: 3
