# Every target sets up .venv first if it is missing.
PYTHON ?= python3
BIN := .venv/bin
# mim warns about its own use of pkg_resources.
MIM := PYTHONWARNINGS='ignore:pkg_resources is deprecated' $(BIN)/mim
# Only the modules in use are byte-compiled, as they load. Without that each start takes 3x as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install predict demo test lint gpu-check

install: .venv/installed

# mim looks for a package in site-packages only, so an editable install is also linked there.
# A clone with core.symlinks=false has text files in the place of the links in mmcrrs/.mim.
.venv/installed: requirements.txt setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile -r requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation -e .
	for name in configs tools model-index.yml; do ln -sfn ../../$$name mmcrrs/.mim/$$name; done
	ln -sfn "$(CURDIR)/mmcrrs" "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/mmcrrs"
	$(BIN)/python -c 'import mmcrrs'
	touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/python -m pip install --no-compile -r requirements.txt -r requirements-dev.txt
	touch $@

# A file's name reaches the tool as it is, whatever characters it holds.
override INPUT := $(value INPUT)
export INPUT
predict: $(if $(INPUT),.venv/installed)
	$(if $(INPUT),,$(error Name an image, a folder or a video: make predict INPUT=frame.jpg))
	$(BIN)/python tools/predict.py street --out-dir out $(OPTIONS) -- "$$INPUT"

demo: .venv/installed
	$(MIM) run mmcrrs make_demo_data data/demo --images 1200 --width 320
	$(MIM) train mmcrrs configs/demo.py --work-dir work_dirs/demo
	$(MIM) test mmcrrs configs/demo.py --checkpoint work_dirs/demo \
		--work-dir work_dirs/demo --show-dir work_dirs/demo/pictures
	@echo 'Pictures of the held-out synthetic scenes are in work_dirs/demo/pictures.'

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal --durations 15

gpu-check: .venv/installed-dev
	$(BIN)/python -m benchmarks.gpu_check

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
