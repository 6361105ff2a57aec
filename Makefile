PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint browser

demo: $(INSTALLED)
	$(BIN)/python examples/text_demo.py
	$(BIN)/python examples/welllog_demo.py out/demo

# Most tests wait on Python, so a process for each core is quicker than threads.
test: $(INSTALLED) browser
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests of the HTML pages take the system's Chromium, or else Playwright's own.
browser: $(INSTALLED)
	@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } >/dev/null \
		|| $(BIN)/playwright install --only-shell chromium \
		|| echo "No browser could be installed, so the tests of the HTML pages will be skipped."

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
