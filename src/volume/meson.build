target_sources += files(
  'packed/base.c', 'packed/dispatch.c', 'packed/fetch.c',
  'packed/format.c', 'packed/inspect.c', 'packed/journal.c',
  'packed/keeper.c', 'packed/map.c', 'packed/map_store.c',
  'packed/open.c', 'packed/recover.c', 'packed/space.c',
  'packed/store.c', 'packed/superblock.c',
  'file.c', 'file_io.c', 'file_sync.c',
  'gate.c', 'limiter.c', 'mem.c', 'null.c',
  'spec.c', 'volume.c')

target_sources += files('crypto/key.c')
libcrypto = dependency('libcrypto', version: '>= 1.1.1', required: get_option('crypto'))
if libcrypto.found()
  target_needs += libcrypto
  target_sources += files('crypto/cipher.c', 'crypto/io.c', 'crypto/open.c')
else
  target_sources += files('crypto/absent.c')
endif
