target_sources += files('mem.c', 'written.c')
