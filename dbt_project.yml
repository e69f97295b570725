name: prices
profile: prices
# tests/ is eltkit's own test suite.
test-paths: [data_tests]
