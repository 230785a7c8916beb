def pytest_addoption(pluginmanager):
    pluginmanager.import_plugin("audioref_benchmarks.plugin")
