# Data generation, training and export. docs/train.md describes the variables.
.PHONY: datagen train export compare bench publish
# Each stage reads the output of the previous stage.
.NOTPARALLEL:

is_enabled = $(filter 1 true yes,$(1))
option = $(if $(2),$(1) "$(2)")
stage_options = $(call option,--profile,$(PROFILE)) $(if $(call is_enabled,$(DRY_RUN)),--dry-run)
# A dry run requires only the base installation.
get_install_targets = .venv/.base $(if $(call is_enabled,$(DRY_RUN)),,$(addprefix .venv/.extra-,$(1)))
use_unsloth = $(and $(HAS_GPU),$(wildcard .venv-unsloth/bin/accelerate))
train_bin = $(if $(use_unsloth),.venv-unsloth/bin,$(BIN))
train_launcher = $(train_bin)/$(if $(filter-out 1,$(GPUS)),accelerate launch --multi_gpu --num_processes $(GPUS),python)

datagen: $(call get_install_targets,$(if $(RAY),ray))
	@$(BIN)/python -m datagen $(stage_options) \
		$(call option,--kb,$(KB)) $(call option,--labeller,$(LABELLER)) $(call option,--ray,$(RAY))

train: $(call get_install_targets,$(if $(use_unsloth),unsloth,train))
	@$(if $(call is_enabled,$(DRY_RUN)),$(BIN)/python,$(train_launcher)) -m train $(stage_options)

export: $(call get_install_targets,train gguf)
	@$(BIN)/python -m export $(stage_options)

compare: $(call get_install_targets,train gguf)
	@$(BIN)/python -m export compare $(stage_options) $(call option,--save,$(SAVE))

bench: $(call get_install_targets,gguf)
	@$(BIN)/python -m export bench $(stage_options)

publish: .venv/.base
	@$(BIN)/python -m export publish $(stage_options) \
		$(call option,--repo,$(REPO)) $(if $(call is_enabled,$(UPLOAD)),--upload)
