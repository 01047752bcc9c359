project('slingstone', 'c',
  version: '0.1.0',
  license: 'GPL-2.0-only OR BSD-2-Clause',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSLINGSTONE_VERSION="@0@"'.format(meson.project_version()),
  '-Wmissing-prototypes', '-Wshadow', '-Wvla',
  # Callbacks share signatures, and initialisers leave out what is zero.
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c')

subdir('src')
subdir('man')
subdir('packaging/completion')

host_library = shared_library('slingstone',
  link_whole: host_part,
  dependencies: host_needs,
  version: meson.project_version(),
  install: true)
install_headers('include/slingstone.h')
import('pkgconfig').generate(
  name: 'slingstone',
  description: 'Asynchronous block I/O on NVMe targets',
  libraries: host_library,
  subdirs: '.')

executable('slingstone', cli_sources, dependencies: everything, install: true)
foreach name : ['nvme_load', 'vhost_load']
  executable(name, 'bench' / name + '.c', 'bench/guest_load.c',
    dependencies: everything, build_by_default: false)
endforeach
executable('packed_load', 'bench/packed_load.c',
  dependencies: everything, build_by_default: false)
if libfabric.found()
  executable('ring_limits', 'bench/ring_limits.c', include_directories: includes,
    dependencies: libfabric, build_by_default: false)
endif

if get_option('systemd').allowed()
  subdir('packaging/systemd')
  subdir('packaging/udev')
endif

if get_option('tests')
  subdir('tests/block')
endif
