# The front door. Meson does the real work for src/, and Kbuild for kernel/.

KDIR ?= /lib/modules/$(shell uname -r)/build
KFABRIC_DIR ?=
MODULES_OUT ?= build/modules
BUILD ?= build
PREFIX ?= /usr/local
DESTDIR ?=
MESON_OPTIONS ?=

PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest

.PHONY: all programs install modules image demo test test-long bench-nfs bench-block lint clean

# Naming a kernel or a kfabric asks for the modules as well.
all: programs $(if $(KFABRIC_DIR)$(filter-out file,$(origin KDIR)),modules)

programs:
	@! command -v dpkg-query >/dev/null || tools/install-packages build
	@test -f "$(BUILD)/build.ninja" || meson setup "$(BUILD)" $(MESON_OPTIONS)
	@ninja -C "$(BUILD)"

install: programs
	@meson configure "$(BUILD)" --prefix "$(PREFIX)" $(MESON_OPTIONS)
	@DESTDIR="$(abspath $(DESTDIR))" meson install -C "$(BUILD)"

modules:
	+@tools/build-modules "$(KDIR)" "$(MODULES_OUT)" "$(KFABRIC_DIR)"

image:
	@! command -v dpkg-query >/dev/null || tools/install-packages image
	@packaging/image/build "$(or $(IMAGE),build/slingstone-image.tar)"

demo:
	@tools/install-packages lab
	@lab/lab run --client lab/demo.sh

test:
	@tools/install-packages build lab test
	$(PYTEST) -m "not long"

test-long:
	@tools/install-packages build lab test ceph image containers
	$(PYTEST) -m long --kernel 6.12
	$(PYTEST) -m "not long" --kernel 6.1 -k 6.1
	$(PYTEST) --kernel debug -k debug --patience 1200 --ignore tests/block

bench-nfs:
	@tools/install-packages lab
	@bench/nfs

bench-block: programs
	@tools/install-packages bench
	@bench/block $(TARGETS)
	@bench/limits
	@bench/packed
	@bench/rings
	@bench/vhost

lint:
	@tools/install-packages build lab lint
	@tools/lint

clean:
	rm -rf build
