# The programs that the tests in this folder run.
test_rig = files('models/direct.c')

executable('layers', 'layers.c', test_rig, dependencies: everything)
executable('transactions', 'transactions.c', test_rig, dependencies: everything)
executable('properties', 'properties.c', '../../src/cli/histogram.c',
  dependencies: everything)
executable('crashes', 'crashes.c', 'models/weak_disk.c',
  dependencies: everything)
foreach name : ['damage', 'recovery', 'sharing', 'space']
  executable('packed_' + name, 'packed_' + name + '.c', 'models/weak_disk.c',
    dependencies: everything)
endforeach
executable('migration', 'migration.c', 'models/weak_disk.c',
  dependencies: everything)
executable('engines', 'engines.c', 'models/iaa_model.c',
  'models/deflate_model.c', 'models/weak_disk.c', dependencies: everything)
executable('stacks', 'stacks.c', dependencies: everything)
executable('generated_keys', 'generated_keys.c', dependencies: everything)
executable('limits', 'limits.c', dependencies: everything)
executable('library_user', 'library_user.c', dependencies: everything)
executable('replaced_user', 'replaced_user.c', dependencies: everything)
executable('patient_user', 'patient_user.c', dependencies: everything)
executable('team_user', 'team_user.c', dependencies: everything)
executable('ring_user', 'ring_user.c', dependencies: everything)
executable('ring_burst', 'ring_burst.c', dependencies: everything)
executable('ring_crowd', 'ring_crowd.c', dependencies: everything)
executable('ring_forger', 'ring_forger.c', dependencies: everything)
shared_module('crash_points', 'models/crash_points.c')
shared_module('vanishing_data', 'models/vanishing_data.c')
shared_module('strict_fabric', 'models/strict_fabric/abandoned.c',
  'models/strict_fabric/library.c', 'models/strict_fabric/objects.c',
  'models/strict_fabric/portals.c', 'models/strict_fabric/regions.c',
  'models/strict_fabric/rendezvous.c', 'models/strict_fabric/transfers.c',
  include_directories: includes,
  dependencies: libfabric.partial_dependency(compile_args: true),
  link_args: '-Wl,-Bsymbolic')

foreach name : ['commands', 'initiator', 'keys', 'pdus', 'vfio_user']
  executable('fuzz_' + name, 'fuzz' / name + '.c', test_rig,
    dependencies: everything, link_args: '-fsanitize=fuzzer')
endforeach
