# The front door. Kbuild does the real work for kernel/.

KDIR ?= /lib/modules/$(shell uname -r)/build
KFABRIC_DIR ?=
MODULES_OUT ?= build/modules

PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest

.PHONY: modules demo test test-long bench-nfs lint clean

modules:
	+@tools/build-modules "$(KDIR)" "$(MODULES_OUT)" "$(KFABRIC_DIR)"

demo:
	@tools/install-packages lab
	@lab/lab run --client lab/demo.sh

test:
	@tools/install-packages lab test
	$(PYTEST) -m "not long"

test-long:
	@tools/install-packages lab test
	$(PYTEST) -m long --kernel 6.12
	$(PYTEST) -m kernel_neutral --kernel 6.1
	$(PYTEST) -m "not long" --kernel debug tests/test_backchannel.py \
		tests/test_mount.py tests/test_reconnect.py

bench-nfs:
	@tools/install-packages lab
	@bench/nfs

lint:
	@tools/install-packages lab lint
	@tools/lint

clean:
	rm -rf build
