install_man('slingstone.1', 'libslingstone.3', 'slingstone-modules.7')
