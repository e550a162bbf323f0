unit_directory = get_option('unit_directory')
paths = {'bindir': get_option('prefix') / get_option('bindir')}
foreach unit : ['profd.service', 'profd-deadcode.service', 'profd-push.service']
  configure_file(input: unit + '.in', output: unit, configuration: paths, install_dir: unit_directory)
endforeach
install_data('profd.socket', 'profd-deadcode.timer', 'profd-push.timer', install_dir: unit_directory)
install_data('profd.sysusers', rename: 'profd.conf', install_dir: 'lib/sysusers.d')

# Not into /etc, where a second installation would overwrite the operator's settings.
install_data('profd.conf', 'profd-deadcode.cron', install_dir: get_option('datadir') / 'doc/profd/examples')
