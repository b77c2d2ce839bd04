# The same name as the package's entry point, so that pytest registers the plugin once.
pytest_plugins = ["octopus_check.plugin", "pytester"]
