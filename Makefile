# The targets install what is missing, then drive CMake. See docs/building.md.
PREFIX ?= /usr/local
# On macOS, OFF builds for Metal alone.
export LLVM ?= ON

SHELL := bash
export PATH := $(CURDIR)/.deps/conda/bin:$(PATH)
# These let ccache share objects between clones, precompiled headers notwithstanding (cmake/Precompile.cmake).
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_SLOPPINESS := pch_defines,time_macros
export CCACHE_PCH_EXTSUM := 1

.PHONY: all demo test test-full check-metal python wheel bench conformance lint format dist install clean
.PHONY: configure configure-python everything metal-checks
.NOTPARALLEL:

all: configure
	@cmake --build build --target metalloid_products

demo: configure
	@cmake --build build --target metalloid_cli metalloid_demo
	@build/metalloid_demo examples $(DEVICE)

test: everything
	@scripts/setup test
	@scripts/setup go || true
	@scripts/setup triton || true
	@python3 scripts/run_tests.py

test-full: everything metal-checks python
	@scripts/setup test
	@scripts/setup go || true
	@scripts/setup triton || true
	@scripts/setup pocl || true
	@scripts/setup qemu
	@python3 scripts/run_tests.py --full

check-metal: metal-checks
	@scripts/setup test
	@scripts/setup qemu
	@python3 scripts/run_tests.py --metal

python:
	@scripts/setup python
	@[ -x .venv/bin/pip ] || .deps/python/bin/python -m venv .venv
	@.venv/bin/pip install '.[test]'
	@.venv/bin/pip install -q -r python/mlx-requirements.txt --no-deps || echo "MLX's tests will be skipped" >&2

wheel:
	@scripts/setup python
	@.deps/python/bin/pip wheel --no-deps --wheel-dir build .

bench: all
	@scripts/setup pocl || true
	@scripts/setup oclgrind || true
	@scripts/with-pocl build/metalloid bench $(ARGS)

conformance: configure
	@cmake --build build --target metalloid_cli metalloid_census
	@scripts/setup test
	@scripts/conformance $(if $(DIR),census "$(DIR)",check $(if $(DEVICE),--device $(DEVICE))) $(ARGS)

lint: everything metal-checks
	@scripts/setup lint
	@scripts/setup go
	@scripts/lint

format:
	@scripts/setup lint
	@scripts/setup go
	@scripts/lint --format

dist: all
	@cpack --config build/CPackConfig.cmake -B build

install: all
	@cmake --install build --strip --prefix "$(PREFIX)"

clean:
	rm -rf build build-wheel

everything: configure-python
	@cmake --build build

metal-checks: configure
	@scripts/setup metal-cpp
	@cmake --build build --target metalloid_metal_checks

configure:
	@scripts/setup build
	@[ -f build/build.ninja ] || scripts/configure

configure-python: configure
	@scripts/setup python
	@grep -q METALLOID_BUILD_PYTHON:BOOL=ON build/CMakeCache.txt || \
	  cmake -B build -DMETALLOID_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/.deps/python/bin/python"
