install_data('slingstone.bash', rename: 'slingstone',
  install_dir: get_option('datadir') / 'bash-completion/completions')
