# Development tasks. Each sets up what it needs, in $(VENV) and build/.
PYTHON ?= python3
VENV ?= .venv
# Extra CMake definitions, such as DEFINES="GNNKERN_WERROR=ON".
DEFINES ?=

CALLER_PATH := $(PATH)
export PATH := $(abspath $(VENV))/bin:$(PATH)
PY := $(VENV)/bin/python
NATIVE_SOURCES := $(shell find csrc gnnkern/custom tests -name '*.h' -o -name '*.c' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

# These files test Python code, so repeated runs on other native builds leave them out.
PYTHON_ONLY := $(addprefix --ignore-glob=,'*_arrays.py' '*_files.py' '*_sparse.py' '*_reorder.py')

.PHONY: run install gpu-check test test-cpu test-emulated test-sanitized test-arm
.PHONY: test-torch-range lint format clean

run: install
	$(PY) -m gnnkern info
	$(PY) -m gnnkern bench

# Editable, and incremental: run it again after changing csrc/.
install: $(VENV)/build.stamp
	$(PY) -m pip install --quiet --no-build-isolation --no-deps --editable . \
		--config-settings=build-dir=build/package \
		$(addprefix --config-settings=cmake.define.,$(DEFINES))

test: test-cpu test-emulated test-sanitized

# Everything on the widest instruction set, then the op tests on the others, in two processes.
test-cpu: install $(VENV)/test.stamp
	OMP_WAIT_POLICY=passive $(PY) -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder
	$(PY) -c "import gnnkern; print(*gnnkern.info()['isas'][:-1], sep='\n')" | \
		xargs -P 2 -I % env GNNKERN_ISA=% OMP_WAIT_POLICY=passive $(PY) -m pytest -q \
		$(PYTHON_ONLY) tests/ops -k 'not (any_subset_of_gradients or gradcheck or chunks_grow)'

# The CUDA sources on the host, in two processes. See docs/emulator.md.
test-emulated: $(VENV)/test.stamp
	cmake -S tests/emulator -B build/emulator -G Ninja -DPython_EXECUTABLE=$(abspath $(PY)) \
		-Dpybind11_DIR=$$($(PY) -m pybind11 --cmakedir) $(addprefix -D,$(DEFINES))
	cmake --build build/emulator
	tests/emulator/run build/emulator -q -n 2 $(PYTHON_ONLY) \
		tests/emulator tests/graph tests/extract tests/ops tests/capi

# The CPU sources under AddressSanitizer and UBSan, at AVX-512's width. See docs/testing.md.
test-sanitized: build/sanitized/build.ninja
	cmake --build build/sanitized
	tests/emulator/run build/sanitized -q -n 2 $(PYTHON_ONLY) tests/graph tests/extract tests/ops \
		-k 'not (any_subset_of_gradients or gradcheck or chunks_grow)'

build/sanitized/build.ninja: | $(VENV)/test.stamp
	cmake -S tests/native/sanitized -B $(@D) -G Ninja -DPython_EXECUTABLE=$(abspath $(PY)) \
		-Dpybind11_DIR=$$($(PY) -m pybind11 --cmakedir) $(addprefix -D,$(DEFINES))

# Not part of CI. It needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm: build/sanitized/build.ninja
	cmake -S tests/native/arm -B build/arm -G Ninja $(addprefix -D,$(DEFINES))
	cmake --build build/arm
	cmake --build build/sanitized --target results
	build/sanitized/results > build/arm/expected
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/results check < build/arm/expected

# One wheel under the oldest and a newer torch. It downloads several GB, so it is not part of CI.
TORCH_RANGE ?= 2.8.0 2.14.1
test-torch-range: $(VENV)/build.stamp
	rm -rf build/wheel
	$(PY) -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/wheel . \
		--config-settings=build-dir=build/cpu-only \
		$(addprefix --config-settings=cmake.define.,GNNKERN_CUDA=OFF $(DEFINES))
	for version in $(TORCH_RANGE); do \
		env=build/torch-$$version && $(PYTHON) -m venv $$env && \
		$$env/bin/pip install --quiet torch==$$version numpy scipy pandas tqdm pytest hypothesis && \
		$$env/bin/pip install --quiet --force-reinstall --no-deps build/wheel/*.whl && \
		$$env/bin/pytest -q tests/ops tests/graph tests/torch_features || exit 1; \
	done

# Offline, with $(PYTHON) as it is. See docs/gpu-check.md.
gpu-check: PATH := $(CALLER_PATH)
gpu-check:
	$(PYTHON) bench/gpu_check.py $(addprefix --device=,$(DEVICE)) $(addprefix --out=,$(OUT)) \
		$(addprefix --seconds=,$(LIMIT)) $(if $(STAGES),--stages $(STAGES))

lint: $(VENV)/test.stamp
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: $(VENV)/test.stamp
	$(PY) -m ruff format
	$(VENV)/bin/clang-format -i $(NATIVE_SOURCES)

clean:
	rm -rf build

$(PY):
	$(PYTHON) -m venv $(VENV)

$(VENV)/test.stamp: $(VENV)/build.stamp
$(VENV)/%.stamp: requirements/%.txt | $(PY)
	$(PY) -m pip install --quiet --requirement $<
	touch $@
