# The files for NFS go with the modules: see tools/stage-modules.
configure_file(
  input: 'slingstone-target.service.in',
  output: '@BASENAME@',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: get_option('systemd_unit_dir'))
