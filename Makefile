# Shortcuts over CMake that first install whatever they lack. See docs/contributing.md.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
# "no" leaves system packages alone.
INSTALL ?= yes
# Where libhdf5 comes from. "system" needs no micromamba, but before 2.0 it reads fewer files.
RINGSUM_HDF5 ?= conda-forge
# An interpreter that has the packages of requirements.txt. The default is set up on first use.
PYTHON ?= .venv/bin/python
FUZZ_SECONDS ?= 60
# Such as "cbf edf". Empty for all.
FUZZ_TARGETS ?=
# For benchmarks/report.py, such as "core gpu --scale 0.5". Empty for every table.
BENCHMARK_FLAGS ?=

export CMAKE_GENERATOR ?= Ninja
export JOBS

packages = $(if $(filter no,$(INSTALL)),:,scripts/install-packages.sh)
venv = $(if $(filter .venv/bin/python,$(PYTHON)),.venv/installed)
libraries = $(if $(filter conda-forge,$(RINGSUM_HDF5)),$(abspath $(BUILD)-hdf5))
configure = cmake -DRINGSUM_LIBRARIES="$(libraries)"
python_flags = -DRINGSUM_PYTHON=ON \
  -DPython_EXECUTABLE="$$($(PYTHON) -c 'import sys; print(sys.executable)')"
checked_flags = -DRINGSUM_CUDA=OFF -DRINGSUM_MPI=OFF -DCMAKE_BUILD_TYPE=RelWithDebInfo \
  '-DCMAKE_CXX_FLAGS_RELWITHDEBINFO=-O1 -g1' $(CMAKE_FLAGS)

.NOTPARALLEL:
.PHONY: all demo demo-live test lint format sanitize sanitize-address sanitize-thread fuzz clean \
  benchmark python-packages hdf5

all: hdf5
	$(configure) -B $(BUILD) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS) --target programs

demo: all
	rm -rf $(BUILD)/demo
	$(BUILD)/ringsum synth $(BUILD)/demo --workload powder --frames 32
	$(BUILD)/ringsum integrate $(BUILD)/demo/*.h5 --poni $(BUILD)/demo/*.poni -o $(BUILD)/demo/result.h5

demo-live: hdf5 $(venv)
	@$(packages) test
	$(configure) -B $(BUILD) $(python_flags) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS) --target ringsum_python
	scripts/demo-live.sh $(BUILD) $(PYTHON) $(BUILD)/demo-live

test: hdf5 $(venv)
	@$(packages) test
	$(configure) -B $(BUILD) -DRINGSUM_TESTS=ON $(python_flags) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS)
	scripts/run-tests.sh $(BUILD) $(PYTHON) $(PYTEST_FLAGS)

benchmark: hdf5 $(venv)
	@$(packages) test
	$(configure) -B $(BUILD) $(python_flags) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS)
	$(PYTHON) -m pip install --quiet --no-deps --upgrade --target $(BUILD)/peers \
	  -r benchmarks/requirements.txt
	RINGSUM=$(abspath $(BUILD))/ringsum PYTHONPATH=$(abspath $(BUILD))/peers \
	  $(PYTHON) benchmarks/report.py $(BENCHMARK_FLAGS)

# In a folder of its own, never built, since clang-tidy needs a compile command for each file.
lint: hdf5 $(venv)
	@$(packages) test lint
	$(configure) -B $(BUILD)-lint -DRINGSUM_TESTS=ON $(python_flags) $(CMAKE_FLAGS) -DCMAKE_UNITY_BUILD=OFF
	scripts/lint.sh $(BUILD)-lint $(PYTHON)

format: $(venv)
	@$(packages) lint
	scripts/lint.sh $(BUILD) $(PYTHON) --reformat

sanitize: sanitize-address sanitize-thread

sanitize-address: sanitizers = address,undefined
sanitize-thread: sanitizers = thread
sanitize-address sanitize-thread: sanitize-%: hdf5 $(venv)
	@$(packages) test
	$(configure) -B $(BUILD)-$* -DRINGSUM_TESTS=ON -DRINGSUM_SANITIZE=$(sanitizers) \
	  -DCMAKE_UNITY_BUILD=ON $(checked_flags)
	cmake --build $(BUILD)-$* -j $(JOBS)
	RINGSUM_SANITIZED=1 scripts/sanitized.sh scripts/run-tests.sh $(BUILD)-$* $(PYTHON) $(PYTEST_FLAGS)

fuzz: hdf5 $(venv)
	@$(packages) fuzz
	$(configure) -B $(BUILD)-fuzz -DCMAKE_CXX_COMPILER=clang++ -DRINGSUM_FUZZERS=ON \
	  -DRINGSUM_SANITIZE=address,undefined $(checked_flags)
	cmake --build $(BUILD)-fuzz -j $(JOBS) --target $(or $(FUZZ_TARGETS:%=%_fuzz),fuzzers)
	PYTHONPATH=tests $(PYTHON) fuzz/make_seeds.py $(BUILD)-fuzz/corpus
	scripts/sanitized.sh scripts/fuzz.sh $(BUILD)-fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

python-packages: $(venv)

# libhdf5, and the system packages that every build needs.
hdf5:
ifeq ($(RINGSUM_HDF5),conda-forge)
	@$(packages) build
	@python3 scripts/conda_libraries.py "$(libraries)"
else ifeq ($(RINGSUM_HDF5),system)
	@$(packages) build hdf5
else
	$(error RINGSUM_HDF5 is conda-forge or system, not $(RINGSUM_HDF5))
endif

clean:
	rm -rf $(BUILD) $(BUILD)-address $(BUILD)-thread $(BUILD)-fuzz $(BUILD)-lint $(BUILD)-hdf5

# The distribution's Python, for which every pinned package has a wheel.
.venv/installed: requirements.txt
	@$(packages) python
	@echo "Installing the Python packages of requirements.txt into .venv"
	$(or $(wildcard /usr/bin/python3),python3) -m venv .venv
	.venv/bin/python -m pip install --quiet --prefer-binary -r requirements.txt
	touch $@
