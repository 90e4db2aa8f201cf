pytest_plugins = ["batonpass.testing.fixtures"]
