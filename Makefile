# The front door. Meson does the real work for src/, and Kbuild for kernel/.

KDIR ?= /lib/modules/$(shell uname -r)/build
KFABRIC_DIR ?=
MODULES_OUT ?= build/modules
BUILD ?= build
PREFIX ?= /usr/local
DESTDIR ?=
MESON_OPTIONS ?=
KFI_SOFT ?=
DIST_OUT ?= build/dist
RPM_OPTIONS ?=

# make passes a leading ~ on as it was typed.
home = $(if $(filter ~/%,$(firstword $(1))),$(patsubst ~/%,$(HOME)/%,$(1)),$(1))
STAGED = DESTDIR="$(if $(DESTDIR),$$(realpath -m -- "$(call home,$(DESTDIR))"))"

PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest

.PHONY: all programs modules image demo test test-long bench-nfs bench-block lint clean
.PHONY: install uninstall install-modules uninstall-modules dist deb rpm

# Naming a kernel or a kfabric asks for the modules as well.
all: programs $(if $(KFABRIC_DIR)$(filter-out file,$(origin KDIR)),modules)

programs:
	@! command -v dpkg-query >/dev/null || tools/install-packages build
	@test -f "$(BUILD)/build.ninja" || meson setup "$(BUILD)" $(MESON_OPTIONS)
	@ninja -C "$(BUILD)"

install: programs
	@meson configure "$(BUILD)" --prefix "$(call home,$(PREFIX))" $(filter -D%,$(MESON_OPTIONS))
	@$(STAGED) meson install -C "$(BUILD)"
	@test -n "$(DESTDIR)" || test "$$(id -u)" != 0 || ldconfig

# Meson deletes what the last "make install" wrote, wherever that was.
uninstall:
	$(if $(DESTDIR),$(error make uninstall undoes the last make install, and takes no DESTDIR))
	@ninja -C "$(BUILD)" uninstall

modules:
	+@tools/build-modules "$(KDIR)" "$(MODULES_OUT)" "$(KFABRIC_DIR)"

image:
	@! command -v dpkg-query >/dev/null || tools/install-packages image
	@packaging/image/build "$(or $(IMAGE),build/slingstone-image.tar)"

install-modules uninstall-modules:
	+@$(STAGED) KFABRIC_DIR="$(KFABRIC_DIR)" KFI_SOFT="$(KFI_SOFT)" \
		tools/install-modules $(@:-modules=) "$(KDIR)" "$(MODULES_OUT)"

dist:
	@tools/make-dist tar "$(DIST_OUT)"

deb:
	@tools/install-packages build deb
	@tools/make-dist deb "$(DIST_OUT)"

# On Debian, rpm's database knows nothing of what is installed.
rpm:
	@! command -v dpkg-query >/dev/null || tools/install-packages build rpm
	@tools/make-dist rpm "$(DIST_OUT)" $(if $(shell command -v dpkg-query),--nodeps) $(RPM_OPTIONS)

demo:
	@tools/install-packages lab
	@lab/lab run --client lab/demo.sh

# The tests with guests run beside those without.
test:
	@tools/install-packages build lab test
	$(PYTEST) -m "not long" -n 2 --dist loadgroup

test-long:
	@tools/install-packages lab
	@tools/stages.py $(STAGE) $(if $(RESUME),--resume) \
		$(if $(KFABRIC_DIR),--kfabric="$(KFABRIC_DIR)") $(if $(CXI_DIR),--cxi="$(CXI_DIR)")

bench-nfs:
	@tools/install-packages lab
	@bench/nfs

bench-block: programs
	@tools/install-packages bench
	@bench/block $(TARGETS)
	@bench/attach
	@bench/control
	@bench/copy
	@bench/limits
	@bench/packed
	@bench/rings
	@bench/vhost

lint:
	@tools/install-packages build lab lint
	@tools/lint

clean:
	rm -rf build
