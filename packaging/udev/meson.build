configure_file(
  input: '61-slingstone.rules.in',
  output: '@BASENAME@',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: get_option('udev_rules_dir'))
