# The README's commands. CMake does the building and tools/setup.sh the installing.
PREFIX := $(shell tools/setup.sh prefix)
JOBS ?= $(shell nproc)
MINUTES ?= 20
SECTIONS ?= all
EXPORTS ?= build/exports
CLANG = $(shell tools/setup.sh clang)

export PATH := $(CURDIR)/build/bin:$(PREFIX)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/runtime/python
# Set-up leaves byte-compiling to the first import. Unsaved, each test's process would repeat it.
unexport PYTHONDONTWRITEBYTECODE

CONFIGURE = cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH=$(PREFIX) --log-level=WARNING

.PHONY: all demo bench results gpu-bundle gpu-record packages build-tests test test-all fuzz sanitize fuzz-files lint format clean

all:
	@tools/setup.sh build
	@test -f build/build.ninja || $(CONFIGURE)
	cmake --build build --parallel $(JOBS) --target salicon_tools

demo: all
	examples/digits/demo.sh build/demo

bench: all
	@tools/setup.sh bench
	PYTHONPATH=tools python -m bench.results $(SECTIONS) --exports $(EXPORTS)

results:
	PYTHONPATH=tools python -m bench.results

gpu-bundle: all
	@tools/setup.sh test
	python tools/bench/bundle.py build/salicon-gpu.tar.gz
	PYTHONPATH=tools:$$PYTHONPATH python -m bench.gpu_check.jobs.photograph build/salicon-gpu-weights.npz

gpu-record:
	PYTHONPATH=tools python -m bench.gpu_check.publish $(RESULTS)

packages: all
	@tools/setup.sh packages
	cpack --config build/CPackConfig.cmake -B build/packages
	pip wheel --no-deps --wheel-dir build/packages .

build-tests:
	@tools/setup.sh test
	@$(CONFIGURE)
	cmake --build build --parallel $(JOBS)

test: build-tests
	ctest --test-dir build --parallel $(JOBS) --output-on-failure
	pytest -m 'not slow' --numprocesses $(JOBS) --dist worksteal

test-all: test
	@tools/setup.sh test-all
	pytest -m slow --numprocesses $(JOBS) --dist worksteal

fuzz: build-tests
	PYTHONPATH=tools:$(PYTHONPATH) python -m fuzz --graphs 20000 --target cpu
	PYTHONPATH=tools:$(PYTHONPATH) python -m fuzz --graphs 1000 --target cuda --simulate

# Without this, a sanitizer's stacks have no names.
sanitize fuzz-files: export ASAN_SYMBOLIZER_PATH ?= $(wildcard /usr/lib/llvm-19/bin/llvm-symbolizer)

# Its compiler cannot link libraries, since the runtime that it embeds is sanitised too.
build/sanitized/build.ninja:
	@tools/setup.sh sanitize
	CC=clang-$(CLANG) CXX=clang++-$(CLANG) cmake -S . -B build/sanitized -G Ninja \
	  -DCMAKE_PREFIX_PATH=$(PREFIX) -DSALICON_SANITIZE=ON --log-level=WARNING

sanitize: build/sanitized/build.ninja
	cmake --build build/sanitized --parallel $(JOBS) --target salicon_tests
	ctest --test-dir build/sanitized --parallel $(JOBS) --output-on-failure

fuzz-files: all build/sanitized/build.ninja
	cmake --build build/sanitized --parallel $(JOBS) --target salicon_fuzzers
	PYTHONPATH=tools python -m fuzz.files build/sanitized/fuzz --minutes $(MINUTES) --jobs $(JOBS)

lint: build-tests
	@tools/setup.sh lint
	python tools/dev/lint.py

format:
	@tools/setup.sh lint
	python tools/dev/lint.py --fix

clean:
	rm -rf build build-wheel runtime/python/salicon/*.so
