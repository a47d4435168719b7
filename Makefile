VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
# The build of PyTorch on Linux and Windows: auto, cpu, cuda, or cu126 for older cards and drivers
TORCH ?= auto
RUN := $(BIN)/python
PYTEST := $(RUN) -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal
# Extra overrides for `make ablation`, for example ARGS="recipe=reference trainer=gpu" JOBS=1 NAME=reference
ARGS ?=
JOBS ?=
NAME ?= ablation
MINUTES ?= 180

.PHONY: install test test-slow lint shipped demo ablation atlas bench gpu-check

install:
	@$(PYTHON) tools/install.py $(VENV) --torch $(TORCH)

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

lint: install
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(BIN)/lint-imports

# After a change to the package that its fast forms follow. Until then, it counts as a user's edit.
shipped: install
	$(RUN) -c 'from cipherseq.edits import *; SHIPPED.write_text(shipped_now())'

demo: install
	@set -e; run=runs/demo-$$(date +%Y-%m-%d_%H-%M-%S); \
	$(RUN) -m cipherseq.train hydra.run.dir=$$run; \
	$(RUN) -c 'from cipherseq.cipher import *; print(to_bits(xor(b"The model has never seen this line or the key", b"ANLP2026")))' > $$run/line.txt; \
	printf '\nCipher text: %s...\nDeciphered:  ' "$$(cut -c1-56 $$run/line.txt)"; \
	$(RUN) -m cipherseq.predict $$run --input $$run/line.txt; \
	printf '\nTo see how it did that:\n'; \
	$(RUN) -m cipherseq.explain $$run --input $$run/line.txt --output $$run/explain.html | tail -n 1; test -f $$run/explain.html

# The report is written even if a job failed, and make still fails.
ablation: install
	$(RUN) -m cipherseq.study experiment=c1,c2,c3,c4,c5 $(ARGS) $(if $(JOBS),--jobs $(JOBS)) --minutes $(MINUTES) \
		--output runs/$(NAME); status=$$?; \
	$(RUN) -m cipherseq.report runs/$(NAME) --output reports/$(NAME) && exit $$status

atlas: install
	$(RUN) -m cipherseq.atlas $(ARGS) $(if $(JOBS),--jobs $(JOBS)) --output runs/atlas

gpu-check: install
	$(RUN) -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(RUN) -m benchmarks.gpu_check

bench: install
	$(RUN) -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	set -e; for name in commands train decode parallel blt overhead growth state quality fast_forms; do echo "== $$name"; $(RUN) -m benchmarks.$$name; done
