def pytest_collection_modifyitems(items):
    """The test of coverage follows all those that it counts."""
    items.sort(key=lambda item: item.path.name == "test_coverage.py")
