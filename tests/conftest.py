def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="store each case's output instead of comparing it")
