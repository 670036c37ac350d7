PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint openapi bench

serve: .venv/serve.stamp
	$(BIN)/ridgeline serve $(ARGS)

test: .venv/test.stamp
	$(BIN)/python -c "import service.app"  # compile the kernels once, not in every test process
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/serve.stamp
	$(BIN)/ridgeline openapi > openapi/openapi.json

bench: .venv/test.stamp
	PYTHON=$(PYTHON) sh benchmarks/install_peers.sh
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		$(BIN)/python -m benchmarks $(ARGS)

.venv/serve.stamp: pyproject.toml requirements/serve.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements/serve.txt
	$(BIN)/python -m pip install --quiet --no-deps -e .
	touch $@

.venv/test.stamp: .venv/serve.stamp requirements/test.txt
	$(BIN)/python -m pip install --quiet -r requirements/test.txt
	touch $@
