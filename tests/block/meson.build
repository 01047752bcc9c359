# The programs that the tests in this folder run.
test_rig = files('direct.c')

executable('layers', 'layers.c', test_rig, dependencies: everything)
executable('properties', 'properties.c', '../../src/cli/histogram.c',
  dependencies: everything)
executable('crashes', 'crashes.c', 'weak_disk.c', dependencies: everything)
executable('packed_faults', 'packed_faults.c', 'weak_disk.c',
  dependencies: everything)
executable('engines', 'engines.c', 'iaa_model.c', 'deflate_model.c',
  'weak_disk.c', dependencies: everything)

foreach name : ['fuzz_commands', 'fuzz_initiator', 'fuzz_pdus']
  executable(name, name + '.c', test_rig,
    dependencies: everything, link_args: '-fsanitize=fuzzer')
endforeach
